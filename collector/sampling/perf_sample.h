/*
 * Weighs the samples of a thread that has a perf event. Safe in a handler.
 *
 * The event drops its ticks that fall in the kernel, and the thread's CPU clock shows how many it
 * dropped. That kernel time is held back until the thread's timer finds the thread in the kernel,
 * and goes to the stack that it has then. So user code is never charged with it.
 */
#ifndef COLLECTOR_SAMPLING_PERF_SAMPLE_H
#define COLLECTOR_SAMPLING_PERF_SAMPLE_H

#include "collector/sampling/thread.h"

/* On the thread itself, when it has got an event, or a new one. */
void perf_sample_begin(struct thread *thread);
/* In the thread's handler, as sample_take(). */
void perf_sample_on_event(struct thread *thread, const ucontext_t *context);
void perf_sample_on_timer(struct thread *thread, const ucontext_t *context);
/* When the event is closed, and no handler runs. Records the kernel time that was held back. */
void perf_sample_end(struct thread *thread);

#endif
