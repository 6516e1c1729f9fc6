/* Callbacks by which another sampler follows the threads' CPU timers, and reuses their samples. */
#ifndef COLLECTOR_SAMPLING_OBSERVER_H
#define COLLECTOR_SAMPLING_OBSERVER_H

#include "collector/sampling/thread.h"

struct timer_observer {
	/* Under the lock, before the first tick. The thread's time counts from its accounted_ns. */
	void (*begin)(struct thread *thread);
	/* Under the lock, when the timer is disarmed. It may be called twice. */
	void (*end)(struct thread *thread);
	/* In the thread's handler, with its accounted_ns already past this sample. */
	void (*tick)(struct thread *thread, const struct stack_trace *trace,
		     const struct tag_set *tags);
};

#endif
