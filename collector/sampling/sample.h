/* Turns a thread's CPU time into records. Safe in a handler. */
#ifndef COLLECTOR_SAMPLING_SAMPLE_H
#define COLLECTOR_SAMPLING_SAMPLE_H

#include "collector/sampling/thread.h"

struct sample_weight {
	uint64_t total_ns;
	uint64_t late_ns; /* the part of it by which the signal came late */
	bool is_kernel;
};

/* In the thread's handler, with THREAD_WORK_STACK_BYTES of stack to spare. */
void sample_take(struct thread *thread, const ucontext_t *context, struct sample_weight weight);
/* The same for a thread that has only its timer. */
void sample_on_timer(struct thread *thread, const ucontext_t *context, uint32_t overruns);
/* In the thread's handler, or with its timer deleted. Records [unsampled] time under the thread's
 * start routine, with these further flags. */
void sample_record_without_stack(struct thread *thread, uint64_t weight_ns, uint8_t flags);

/* Under the lock, once. `caller` is the frame that calls threads' start routines. */
void sample_learn_thread_root(const struct registers *caller, struct stack_bounds stack);
/* Under the lock, and valid until the lock is released. The stack for time that no sample
 * covers. */
struct stack_trace sample_unsampled_trace(const struct thread *thread);
/* Under the lock, with the thread's timer deleted. Records the time that its samples don't cover,
 * up to `clock_ns` on its CPU clock, under its start routine. */
void sample_record_remainder(struct thread *thread, uint64_t clock_ns);

#endif
