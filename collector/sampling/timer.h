/* Each thread's CPU timer, and the perf event beside it at high rates. Arming and disarming happen
 * under the lock, with the recording open. */
#ifndef COLLECTOR_SAMPLING_TIMER_H
#define COLLECTOR_SAMPLING_TIMER_H

#include "collector/sampling/reserved_signal.h"
#include "collector/sampling/thread.h"

#define TIMER_SIGNAL SIGPROF

/* Accounts for the thread's time from `from_ns` on its CPU clock. If no timer can be had, the
 * thread is counted as unarmed, and its time is written as one record at the end. */
void timer_arm(struct thread *thread, uint64_t from_ns);
/* Moves a thread's timer to the signal that suits it now, if that is another. */
void timer_renew_signal(struct thread *thread);
/* On the thread itself. Gives it the perf event that is due, or replaces one that has stopped. */
void timer_renew_event(struct thread *thread);
/* Closes the thread's perf event. Its next tick opens another, if it may have one. */
void timer_drop_event(struct thread *thread);
/* Safe anywhere. Whether a tick could interrupt a guarded handler, if the thread has this mask. */
bool timer_endangers_handler(const struct thread *thread, uint64_t mask);
/* Whether the thread has a timer, yet has used far more CPU time than its ticks account for. */
bool timer_is_stalled(const struct thread *thread);
/* Records the thread's remaining time. False if it is stuck in our handler, and may still touch the
 * ring. */
bool timer_disarm(struct thread *thread);

/* Deletes the thread's timer, because the host needs the quota. The thread continues as if it had
 * never got one. */
void timer_give_up(struct thread *thread);
/* Whether threads have gone without a timer since this last returned true, and one can be spared
 * now. */
bool timer_shortage_has_ended(void);
/* In a forked child, which inherits no timers. */
void timer_forget_all(void);

/* Safe in a handler. The thread that a timer's signal is meant for, or NULL for another signal. */
struct thread *timer_thread_of(const siginfo_t *info);
/* Safe in a handler. Whether one of our timers or perf events sent it. */
bool timer_sent(const siginfo_t *info);
/* Safe in a handler. Dequeues the calling thread's blocked ticks of this signal. Returns whether a
 * signal of the host's is pending behind them. */
bool timer_discard_pending(int number);
/* Safe in a handler. False for a late signal from a timer that has been deleted. */
bool timer_is_current(const struct thread *thread, const siginfo_t *info);

#endif
