/* Turns a thread's CPU time into records. Safe in a handler. */
#ifndef COLLECTOR_SAMPLING_SAMPLE_H
#define COLLECTOR_SAMPLING_SAMPLE_H

#include "collector/sampling/thread.h"

/* In the thread's handler, with THREAD_WORK_STACK_BYTES of stack to spare. */
void sample_take(struct thread *thread, const ucontext_t *context, uint32_t overruns);

/* Under the lock, once. `caller` is the frame that calls threads' start routines. */
void sample_learn_thread_root(const struct registers *caller, struct stack_bounds stack);
/* Under the lock, and valid until the lock is released. The stack for time that no sample
 * covers. */
struct stack_trace sample_unsampled_trace(const struct thread *thread);
/* Under the lock, with the thread's timer deleted. Records the time that its samples don't cover,
 * up to `clock_ns` on its CPU clock, under its start routine. */
void sample_record_remainder(struct thread *thread, uint64_t clock_ns);

#endif
