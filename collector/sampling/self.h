/* Registers the calling thread, tracks its signal mask, and removes it when it ends. Ordinary
 * threads only, unless noted. */
#ifndef COLLECTOR_SAMPLING_SELF_H
#define COLLECTOR_SAMPLING_SELF_H

#include "collector/sampling/thread.h"

#include <pthread.h>

/* NULL until the calling thread has registered, and again once it has begun to end. */
extern _Thread_local struct thread *self_thread;

/* At load. The callback runs only if the process's first thread ends while others continue. It runs
 * at that moment or, if a profile needs the helper thread, when the last registered thread ends. */
void self_init(void (*before_last_thread_ends)(void));
/* Any thread. Whether the first thread has ended, and that callback has yet to run. */
bool self_awaits_last_thread(void);
/* Any thread. The kernel still lists a first thread that has ended. */
bool self_first_thread_has_ended(void);

/* For a new thread, before its start routine, which `caller` will appear to have called. */
void self_register_new(uintptr_t start_routine, size_t stack_bytes, const struct registers *caller);
/* The stack that a thread gets with these attributes, which may be NULL. */
size_t self_stack_bytes_of(const pthread_attr_t *attributes);
/* For a thread at any point in its life. NULL when we are turned off, or there is no memory. */
struct thread *self_register(void);
/* Under the lock, in a forked child. */
void self_register_after_fork(void);

/* Adds or removes a reason why the calling thread must get no ticks. It has a timer only while
 * there is no such reason. */
void self_refuse_ticks(enum thread_refusal reason, bool refuses);

/* Safe in a handler of the host's. Around a change of the calling thread's mask. */
void self_before_unblocking(uint64_t signals);
void self_after_blocking(uint64_t earlier_mask, uint64_t mask);
/* For the start of a program, whose inherited mask may block even the reserved signals. */
void self_open_timer_signal(void);
/* Call before the thread installs a small alternate stack, and after it installs a large one or
 * disables it. */
void self_note_signal_stack(bool is_small);
/* Around a call in which libc may install its own handler for a reserved signal, and when a handler
 * of the host's is newly guarded. */
void self_renew_reserved_signal(void);

/* Safe in a handler of the host's, and after vfork. Makes sure that no signal of a perf event is
 * pending when the calling thread execs. */
void self_before_exec(void);

/* Threads that have been created, and have yet to register. */
extern _Atomic uint32_t self_threads_starting;

#endif
