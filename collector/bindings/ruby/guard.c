#include "collector/bindings/ruby/guard.h"
#include "collector/base/kernel.h"

#include <errno.h>
#include <setjmp.h>

/* With any other TLS model, glibc may allocate at a thread's first access. musl never does, and
 * refuses this model in a library loaded by dlopen. */
#ifdef __GLIBC__
__attribute__((tls_model("initial-exec")))
#endif
static _Thread_local sigjmp_buf *volatile fault_jump;

static struct sigaction previous_segv;
static struct sigaction previous_bus;

static void on_fault(int number, siginfo_t *info, void *context)
{
	const struct sigaction *previous = number == SIGSEGV ? &previous_segv : &previous_bus;
	bool is_fault = info->si_code > 0; /* and not sent by kill */

	if (fault_jump && is_fault)
		siglongjmp(*fault_jump, 1);
	if (previous->sa_handler != SIG_DFL && previous->sa_handler != SIG_IGN) {
		previous->sa_sigaction(number, info, context);
	} else if (is_fault || previous->sa_handler == SIG_DFL) {
		sigaction(number, previous, NULL);
		if (!is_fault) /* a real fault recurs when we return */
			raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), number);
	}
}

static int chain_handler(int number, struct sigaction *previous)
{
	if (sigaction(number, NULL, previous) < 0)
		return -errno;

	struct sigaction ours = *previous;
	ours.sa_sigaction = on_fault;
	ours.sa_flags = (int)(((unsigned)ours.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
	return sigaction(number, &ours, NULL) < 0 ? -errno : 0;
}

int guard_install(void)
{
	int result = chain_handler(SIGSEGV, &previous_segv);

	return result < 0 ? result : chain_handler(SIGBUS, &previous_bus);
}

bool guard_is_in_place(void)
{
	struct sigaction action;

	/* Ask through sigaction(), which the collector interposes. The system call would show the
	 * collector's relay in place of our handler. */
	return sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_sigaction == on_fault;
}

static __attribute__((noinline)) bool run_catching_faults(void (*read)(void *), void *argument)
{
	sigjmp_buf here;

	if (sigsetjmp(here, 0)) {
		fault_jump = NULL;
		return false;
	}
	fault_jump = &here;
	read(argument);
	fault_jump = NULL;
	return true;
}

bool guard_run(void (*read)(void *), void *argument, const ucontext_t *context)
{
	uint64_t mask = kernel_change_mask(SIG_SETMASK, ALL_SIGNALS & ~SIGNAL_BIT(SIGSEGV) &
								~SIGNAL_BIT(SIGBUS));
	stack_t alternate;

	/* If our signal arrived on the alternate stack and we have since switched to another stack,
	 * the kernel would put a fault's signal frame on top of the first one, and overwrite it. So
	 * disable the alternate stack, unless we are still on it, where frames nest. */
	bool is_on_it = context && (uintptr_t)&alternate - (uintptr_t)context->uc_stack.ss_sp <
					   context->uc_stack.ss_size;
	bool is_off = !is_on_it && raw_syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE},
					       &alternate) == 0;
	bool survived = run_catching_faults(read, argument);

	/* Returning from the handler restores both the mask and the alternate stack. Until then,
	 * only SIGSEGV and SIGBUS are unblocked. */
	if (context)
		return survived;
	if (is_off)
		raw_syscall(SYS_sigaltstack, &alternate, 0);
	kernel_change_mask(SIG_SETMASK, mask);
	return survived;
}
