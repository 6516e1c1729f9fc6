/* Every thread that the collector knows, and whether they are being sampled. All under the lock. */
#ifndef COLLECTOR_SAMPLING_REGISTRY_H
#define COLLECTOR_SAMPLING_REGISTRY_H

#include "collector/sampling/thread.h"

/* Not yet armed. NULL when the host has no memory to spare. */
struct thread *registry_add(uint32_t tid);
struct thread *registry_find(uint32_t tid);
/* Looks at every thread. */
struct thread *registry_find_pthread(uintptr_t pthread);
/* Books its remainder, and frees it. */
void registry_remove(struct thread *thread);
uint32_t registry_count(void);

bool registry_is_sampling(void);
/* With the recording open. Each thread's time counts from now. */
void registry_start_sampling(void);
/* False if a handler is stuck inside, and may yet touch the ring. */
bool registry_stop_sampling(void);

/* Deletes one thread's timer, which the host needs. False when we have none. */
bool registry_give_up_timer(void);

/* Adds the threads that /proc lists and we don't know, drops such threads that have ended, and
 * gives a reserved signal to those whose ticks don't arrive. Returns how many threads there are. */
size_t registry_discover(void);
/* Moves each timer to the signal that suits it now. */
void registry_renew_signals(void);
/* Not under the lock, and safe in a handler. For CPU time that no sample covers: looks for threads
 * of libc's that we don't know, or that have blocked SIGPROF without our hearing of it. */
void registry_find_missing_time(void);
/* Not under the lock, and safe in a handler. The calling thread has these signals open, or is about
 * to. Takes its timer off the reserved signal if that is a danger to a guarded handler. */
void registry_protect_handlers(uint64_t open_signals);
/* In a forked child: only `survivor`, which may be NULL, exists, and without its timer. */
void registry_reset(struct thread *survivor);

#endif
