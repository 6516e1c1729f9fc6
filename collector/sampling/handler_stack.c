#include "collector/sampling/handler_stack.h"
#include "collector/base/kernel.h"
#include "collector/base/process.h"
#include "collector/sampling/self.h"

#define GO_FLAGS (SA_SIGINFO | SA_ONSTACK | SA_RESTART)
#define BLOCKABLE_STANDARD_SIGNALS                                                                 \
	(UINT64_C(0x7fffffff) & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP)))

/* Where the last handler that was moved off our stack began, or 0. */
static _Thread_local uintptr_t moved_sp;
static _Thread_local bool is_adopted;

void handler_stack_adopt(void)
{
	is_adopted = true;
}

bool handler_stack_may_move(const struct sigaction *action)
{
	/* Go adopts any alternate stack that it finds, and aborts if its handler runs anywhere
	 * else. Its actions have these flags, and block every signal. */
	bool is_like_gos = (action->sa_flags & GO_FLAGS) == GO_FLAGS &&
			   !(BLOCKABLE_STANDARD_SIGNALS & ~kernel_signals_in(&action->sa_mask));

	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
	       action->sa_flags & SA_ONSTACK && !is_like_gos;
}

static bool is_on_our_stack(const ucontext_t *context)
{
	return self_thread && (uintptr_t)context - (uintptr_t)thread_signal_stack(self_thread) <
				      THREAD_SIGNAL_STACK_BYTES;
}

void *handler_stack_find_room(const ucontext_t *context)
{
	/* If we switch stacks by a jump, valgrind treats everything below the old stack pointer as
	 * out of bounds. */
	if (is_adopted || !is_on_our_stack(context) || !process_is_ours() || kernel_is_valgrind())
		return NULL;

	uintptr_t sp = arch_context_stack_pointer(context);
	struct stack_bounds own = self_thread->stack;
	return sp < own.high && sp > own.low + THREAD_SIGNAL_STACK_BYTES
		       ? (void *)((sp - RED_ZONE_BYTES) & ~15UL)
		       : NULL;
}

void handler_stack_leave_alternate(const ucontext_t *context)
{
	raw_syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, 0);
	moved_sp =
		is_on_our_stack(context) ? arch_context_stack_pointer(context) - RED_ZONE_BYTES : 0;
}

void handler_stack_recover(const struct thread *thread, ucontext_t *context)
{
	uintptr_t sp = arch_context_stack_pointer(context);

	/* The kernel installs the stack in the context as the tick returns. */
	if (moved_sp && moved_sp > thread->stack.low && sp > moved_sp && sp < thread->stack.high) {
		context->uc_stack = thread_signal_stack_range(thread);
		moved_sp = 0;
	}
}
