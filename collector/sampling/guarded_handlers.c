#include "collector/sampling/guarded_handlers.h"
#include "collector/sampling/timer.h"

#include <stdatomic.h>

/* Sequentially consistent. Partner: a thread's `known_mask`. Either that thread sees the new signal
 * here, or the thread that adds the signal sees the new mask. */
static _Atomic uint64_t guarded_signals;

bool guarded_handlers_add(int number, const struct kernel_action *action)
{
	bool is_guarded = number == TIMER_SIGNAL ||
			  (action->flags & SA_ONSTACK && action->mask & SIGNAL_BIT(TIMER_SIGNAL));

	if (!is_guarded || !kernel_is_function(action->handler) ||
	    SIGNAL_BIT(number) & (RESERVED_SIGNALS | SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP)))
		return false;
	return !(atomic_fetch_or(&guarded_signals, SIGNAL_BIT(number)) & SIGNAL_BIT(number));
}

void guarded_handlers_find(void)
{
	for (int number = 1; number < NSIG; number++) {
		/* For SIGPROF the kernel holds our action, not the host's. */
		if (number == TIMER_SIGNAL)
			continue;

		struct kernel_action action = kernel_action_of(number);
		guarded_handlers_add(number, &action);
	}
}

bool guarded_handlers_can_run(uint64_t mask)
{
	return atomic_load(&guarded_signals) & ~mask;
}
