/* The list of threads that the collector knows, and whether they are being sampled. Call under the
 * lock, unless noted. */
#ifndef COLLECTOR_SAMPLING_REGISTRY_H
#define COLLECTOR_SAMPLING_REGISTRY_H

#include "collector/sampling/thread.h"

/* The new thread has no timer yet. NULL when the host has no memory to spare. */
struct thread *registry_add(uint32_t tid);
struct thread *registry_find(uint32_t tid);
/* A linear search. */
struct thread *registry_find_pthread(uintptr_t pthread);
/* Records the thread's remaining time, and frees it. */
void registry_remove(struct thread *thread);
uint32_t registry_count(void);
/* Whether any thread passes the test. */
bool registry_has(bool (*test)(const struct thread *thread));

bool registry_is_sampling(void);
/* With the recording open. Each thread's time counts from now. */
void registry_start_sampling(void);
/* Returns false if a thread is stuck in our handler, and may still touch the ring. */
bool registry_stop_sampling(void);

/* Deletes one thread's timer, because the host needs the quota. False when we have none. */
bool registry_give_up_timer(void);

/* Adds the unknown threads that /proc lists, drops those found this way that have ended, and moves
 * threads whose ticks don't arrive to a reserved signal. Returns how many threads there are. */
size_t registry_discover(void);
/* Moves each timer to the signal that suits it now. */
void registry_renew_signals(void);
/* Closes the perf events that have become unsafe. */
void registry_drop_unsafe_events(void);
/* Not under the lock, and safe in a handler. See timer_renew_event(). */
void registry_renew_own_event(void);
/* Not under the lock, and safe in a handler. Call when there is CPU time that no sample covers.
 * Searches for threads of libc's that we don't know, or that have blocked SIGPROF without calling
 * our interposers. */
void registry_find_missing_time(void);
/* Not under the lock, and safe in a handler. The calling thread has these signals unblocked, or is
 * about to. Moves its timer back to SIGPROF if a reserved signal could interrupt a guarded
 * handler. */
void registry_protect_handlers(uint64_t open_signals);
/* In a forked child: only `survivor`, which may be NULL, exists, and without its timer. */
void registry_reset(struct thread *survivor);

#endif
