/* Lets a signal handler postpone work until Ruby's next safe point. */
#ifndef COLLECTOR_BINDINGS_RUBY_JOB_H
#define COLLECTOR_BINDINGS_RUBY_JOB_H

#include "collector/bindings/ruby/vm.h"

#include <stdatomic.h>

/* The state of a slot in which a handler leaves work. Whoever sets it to SLOT_BUSY owns the slot's
 * other fields. */
enum slot_state {
	SLOT_FREE,
	SLOT_BUSY,
	SLOT_READY
};

static inline bool slot_claim(_Atomic enum slot_state *state, enum slot_state from)
{
	return atomic_compare_exchange_strong(state, &from, SLOT_BUSY);
}

struct job {
	rb_postponed_job_func_t run;
	unsigned handle;
};

/* With the GVL, once. */
static inline void job_prepare(struct job *job, rb_postponed_job_func_t run)
{
	job->run = run;
#if VM_VERSION >= 303
	job->handle = rb_postponed_job_preregister(0, run, NULL);
#endif
}

/* Safe in a handler, on a thread with a current fiber. False when Ruby has no room for it. */
static inline bool job_request(const struct job *job)
{
#if VM_VERSION >= 303
	if (job->handle == POSTPONED_JOB_HANDLE_INVALID)
		return false;
	rb_postponed_job_trigger(job->handle);
	return true;
#else
	return rb_postponed_job_register_one(0, job->run, NULL) != 0;
#endif
}

#endif
