/*
 * The timer signal for threads that block SIGPROF. libc reserves signals 32 and 33 for itself, and
 * removes them from every mask that a program sets. So a timer that sends one of them reaches such
 * a thread, and its mask stays exactly as the host set it: for longjmp, in children, and across
 * exec.
 *
 * libc installs its own handlers for them late, and overwrites ours. Its handlers ignore a timer's
 * signal, so that only loses ticks.
 */
#ifndef COLLECTOR_SAMPLING_RESERVED_SIGNAL_H
#define COLLECTOR_SAMPLING_RESERVED_SIGNAL_H

#include "collector/base/kernel.h"

#define RESERVED_SIGNALS (SIGNAL_BIT(32) | SIGNAL_BIT(33))

/* Under the lock, while SIGPROF's action is ours. */
void reserved_signal_prepare(void (*handler)(int, siginfo_t *, void *));
/* Under the lock. Puts our handler in place for the signal that is best now, and returns its
 * number. 0 when neither can be used. */
int reserved_signal_take(void);
/* Safe anywhere. */
bool reserved_signal_was_taken(void);

/* In our handler, for a signal that is not a tick. */
void reserved_signal_pass_on(int number, siginfo_t *info, void *context);
/* Under the lock. As rt_sigaction, for the action that our handler has displaced; either pointer
 * may be NULL. Does nothing and returns false if our handler is not installed. */
bool reserved_signal_swap_action(int number, const struct kernel_action *action,
				 struct kernel_action *earlier);

#endif
