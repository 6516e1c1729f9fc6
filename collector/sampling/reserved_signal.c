#include "collector/sampling/reserved_signal.h"
#include "collector/base/libc_kind.h"
#include "collector/base/thread_sanitizer.h"

#include <stdatomic.h>

#define FIRST_RESERVED 32
/* glibc's signal for setuid, and musl's for pthread_cancel. Both of their handlers work when ours
 * calls them. */
#define SHARED_SIGNAL 33

typedef void signal_handler(int number, siginfo_t *info, void *context);

static struct kernel_action ours;
static struct {
	struct kernel_action action;
	signal_handler *_Atomic handler; /* a copy, for readers without the lock */
} displaced[2];
static _Atomic bool was_taken;

static void remember(int number, const struct kernel_action *action)
{
	displaced[number - FIRST_RESERVED].action = *action;
	atomic_store(&displaced[number - FIRST_RESERVED].handler, action->handler);
}

void reserved_signal_prepare(signal_handler *handler)
{
	ours = kernel_action_of(SIGPROF); /* to get libc's sa_restorer */
	ours.handler = handler;
	ours.flags |= SA_SIGINFO | SA_ONSTACK | SA_RESTART;
	ours.mask = ~SIGNAL_BIT(SIGBUS);
}

/* glibc installs its handler for 33 when the first thread is created, which may bypass our
 * pthread_create. Until then we use 32, which glibc leaves alone until the first pthread_cancel. */
static int choose(void)
{
	if (LIBC_IS_MUSL || kernel_is_function(kernel_action_of(SHARED_SIGNAL).handler))
		return SHARED_SIGNAL;
	return FIRST_RESERVED;
}

int reserved_signal_take(void)
{
	/* ThreadSanitizer's runtime may be entered only from handlers that were installed through
	 * it. */
	if (!ours.handler || thread_sanitizer_is_here())
		return 0;

	int number = choose();
	struct kernel_action found = kernel_action_of(number);
	if (found.handler == ours.handler)
		return number;
	/* glibc's handler for 32 unwinds the thread, which must not start from our signal stack. */
	if (number != SHARED_SIGNAL && kernel_is_function(found.handler))
		return 0;
	/* Save libc's action before the swap, for a signal that arrives at once. Save it again
	 * after, in case libc changed it in between. */
	remember(number, &found);
	if (raw_syscall(SYS_rt_sigaction, number, &ours, &found, sizeof ours.mask) < 0)
		return 0;
	remember(number, &found);
	atomic_store(&was_taken, true);
	return number;
}

bool reserved_signal_was_taken(void)
{
	return atomic_load(&was_taken);
}

void reserved_signal_pass_on(int number, siginfo_t *info, void *context)
{
	signal_handler *handler = atomic_load(&displaced[number - FIRST_RESERVED].handler);

	if (kernel_is_function(handler)) {
		handler(number, info, context);
	} else if ((void *)handler == (void *)SIG_DFL) {
		/* The signal is blocked here, and ends the process when our handler returns. */
		raw_syscall(SYS_rt_sigaction, number, &(struct kernel_action){0}, 0,
			    sizeof ours.mask);
		raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), number);
	}
}

bool reserved_signal_swap_action(int number, const struct kernel_action *action,
				 struct kernel_action *earlier)
{
	if (kernel_action_of(number).handler != ours.handler)
		return false;
	if (earlier)
		*earlier = displaced[number - FIRST_RESERVED].action;
	if (action && action->handler != ours.handler)
		remember(number, action);
	return true;
}
