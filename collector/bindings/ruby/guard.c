#include "collector/bindings/ruby/guard.h"
#include "collector/base/kernel.h"

#include <errno.h>
#include <setjmp.h>

/* glibc may allocate at a thread's first access in any other model. musl never does, and refuses
 * this one in a library that is loaded late. */
#ifdef __GLIBC__
__attribute__((tls_model("initial-exec")))
#endif
static _Thread_local sigjmp_buf *volatile way_out;

static struct sigaction earlier_segv;
static struct sigaction earlier_bus;

static void on_fault(int number, siginfo_t *info, void *context)
{
	const struct sigaction *earlier = number == SIGSEGV ? &earlier_segv : &earlier_bus;
	bool is_fault = info->si_code > 0; /* and not sent by kill */

	if (way_out && is_fault)
		siglongjmp(*way_out, 1);
	if (earlier->sa_handler != SIG_DFL && earlier->sa_handler != SIG_IGN) {
		earlier->sa_sigaction(number, info, context);
	} else if (is_fault || earlier->sa_handler == SIG_DFL) {
		sigaction(number, earlier, NULL);
		if (!is_fault) /* a fault comes again by itself */
			raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), number);
	}
}

static int go_in_front(int number, struct sigaction *earlier)
{
	if (sigaction(number, NULL, earlier) < 0)
		return -errno;

	struct sigaction ours = *earlier;
	ours.sa_sigaction = on_fault;
	ours.sa_flags = (int)(((unsigned)ours.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
	return sigaction(number, &ours, NULL) < 0 ? -errno : 0;
}

int guard_install(void)
{
	int result = go_in_front(SIGSEGV, &earlier_segv);

	return result < 0 ? result : go_in_front(SIGBUS, &earlier_bus);
}

bool guard_is_in_place(void)
{
	struct sigaction action;

	/* Not by the system call, which would show the collector's relay. */
	return sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_sigaction == on_fault;
}

static __attribute__((noinline)) bool survives(void (*read)(void *), void *argument)
{
	sigjmp_buf here;

	if (sigsetjmp(here, 0)) {
		way_out = NULL;
		return false;
	}
	way_out = &here;
	read(argument);
	way_out = NULL;
	return true;
}

bool guard_run(void (*read)(void *), void *argument, const ucontext_t *context)
{
	uint64_t mask = kernel_change_mask(SIG_SETMASK, ALL_SIGNALS & ~SIGNAL_BIT(SIGSEGV) &
								~SIGNAL_BIT(SIGBUS));
	stack_t alternate;

	/* When a signal arrives on an alternate stack and we have moved to another since, the
	 * kernel would put a fault's frame right over the first one's. On that stack they nest. */
	bool is_on_it = context && (uintptr_t)&alternate - (uintptr_t)context->uc_stack.ss_sp <
					   context->uc_stack.ss_size;
	bool is_off = !is_on_it && raw_syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE},
					       &alternate) == 0;
	bool survived = survives(read, argument);

	/* The return from a handler restores both. Until then, only a fault's signals are open. */
	if (context)
		return survived;
	if (is_off)
		raw_syscall(SYS_sigaltstack, &alternate, 0);
	kernel_change_mask(SIG_SETMASK, mask);
	return survived;
}
