/*
 * The perf events that sample threads at rates above the kernel's tick: when one may be opened, and
 * whose a signal is. An event runs beside its thread's timer, and sends the same signal. A thread
 * without one is sampled by the timer alone. Under the lock, unless noted.
 */
#ifndef COLLECTOR_SAMPLING_PERF_EVENT_H
#define COLLECTOR_SAMPLING_PERF_EVENT_H

#include "collector/base/seccomp_filter.h"
#include "collector/sampling/thread.h"

/* As sampling starts, and when its rate changes. Returns whether the rate needs perf events. */
bool perf_event_plan(uint64_t period_ns);
/* Safe anywhere. The events' real period. */
uint64_t perf_event_period_ns(void);
/* Safe anywhere. */
uint64_t perf_event_kernel_tick_ns(void);

/* Whether opening an event now would cost the host next to nothing. */
bool perf_event_is_cheap_for(const struct thread *thread);
/* On the thread itself, which has a timer and no event. If it can't have one, leaves a notice and
 * returns false. */
bool perf_event_open_for(struct thread *thread);
/* One of its signals may still be pending afterwards. */
void perf_event_close(struct thread *thread);
/* When the thread's timer is disarmed. */
void perf_event_release(struct thread *thread);
/* In a forked child, which inherits no events. */
void perf_event_forget_all(void);

/* Whether the thread's event has become unsafe, by one of the following. */
bool perf_event_must_close(const struct thread *thread);
/* The kernel merges a SIGPROF of the host's with one of ours that is pending. */
void perf_event_note_host_handler(bool has_handler);
/* The host may fill the queue of pending signals. */
void perf_event_avoid_reserved_signals(void);
/* The host is about to install this seccomp filter. NULL says that it may install one unseen. */
void perf_event_before_filter(const struct sock_fprog *filter);
/* Whether the host's filters let us dequeue a pending signal. */
bool perf_event_may_discard(void);

/* Safe anywhere. Whether one of our events sent this signal, which the calling thread has got. */
bool perf_event_sent(const siginfo_t *info);
/* Safe anywhere. The calling thread if it has had an event since it was last armed, or NULL. */
struct thread *perf_event_own_thread(void);
/* Safe anywhere. Whether this process has ever opened an event. */
bool perf_event_was_used(void);

#endif
