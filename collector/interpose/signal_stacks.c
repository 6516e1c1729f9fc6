#include "collector/interpose/signal_stacks.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/sampling/handler_stack.h"
#include "collector/sampling/relay.h"
#include "collector/sampling/self.h"
#include "collector/sampling/timer.h"
#include "shm/ring/layout.h"

static _Atomic bool saw_small_stack;
/* The signals whose handlers block ours because we asked for it, not the host. */
static _Atomic uint64_t shielded_signals;

/* Skips handlers with SA_NODEFER. They use it to leave by longjmp with nothing blocked, and our
 * signal would stay blocked. */
static bool needs_shield(const struct sigaction *action)
{
	return atomic_load(&saw_small_stack) &&
	       (action->sa_flags & (SA_ONSTACK | SA_NODEFER)) == SA_ONSTACK &&
	       !sigismember(&action->sa_mask, TIMER_SIGNAL) && process_is_ours();
}

int signal_stacks_set_action(int number, const struct sigaction *action, struct sigaction *earlier)
{
	bool was_shielded = atomic_load(&shielded_signals) & SIGNAL_BIT(number);
	bool shields = action && needs_shield(action);
	struct sigaction shielded;

	if (shields) {
		shielded = *action;
		sigaddset(&shielded.sa_mask, TIMER_SIGNAL);
	}
	if (relay_sigaction(number, shields ? &shielded : action, earlier) < 0)
		return -1;
	if (earlier && was_shielded)
		sigdelset(&earlier->sa_mask, TIMER_SIGNAL);
	if (shields)
		atomic_fetch_or(&shielded_signals, SIGNAL_BIT(number));
	else if (action && was_shielded && process_is_ours())
		atomic_fetch_and(&shielded_signals, ~SIGNAL_BIT(number));
	return 0;
}

static void shield_earlier_actions(void)
{
	int saved_errno = errno;
	struct sigaction action;

	for (int number = 1; number < NSIG; number++)
		if (number != TIMER_SIGNAL && relay_sigaction(number, NULL, &action) == 0 &&
		    needs_shield(&action))
			signal_stacks_set_action(number, &action, NULL);
	errno = saved_errno;
}

extern void ruby_init(void) __attribute__((weak, visibility("default")));

/* Ruby frees a thread's alternate stack shortly before the thread ends, but leaves it installed. A
 * tick would then overwrite the heap. So Ruby gets our signal stack instead, which serves its
 * handlers as well. */
static bool is_rubys_call(const void *caller)
{
	uint32_t ruby = ruby_init && self_thread && process_is_ours()
				? frame_module(unwind_frame_at((uintptr_t)ruby_init))
				: 0;

	return ruby && frame_module(unwind_frame_at((uintptr_t)caller)) == ruby;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
INTERPOSER int sigaltstack(const stack_t *stack, stack_t *earlier)
{
	size_t size = stack && !(stack->ss_flags & SS_DISABLE) ? stack->ss_size : SIZE_MAX;
	bool holds_a_signal = thread_stack_holds_a_signal(size);

	if (size < THREAD_SIGNAL_STACK_BYTES && is_rubys_call(__builtin_return_address(0)) &&
	    thread_impose_signal_stack(self_thread, earlier) == 0) {
		handler_stack_adopt();
		return 0;
	}
	if (size < THREAD_ROOMY_STACK_BYTES && process_is_ours()) {
		if (!atomic_exchange(&saw_small_stack, true))
			shield_earlier_actions();
		self_note_signal_stack(true);
	}
	/* The kernel accepts a stack too small for this CPU's signal frame, and kills the process
	 * when a signal needs it. Unprofiled, none might ever come. */
	if (!holds_a_signal)
		self_refuse_ticks(REFUSAL_TINY_STACK, true);

	long result = raw_syscall(SYS_sigaltstack, stack, earlier);
	if (stack && holds_a_signal && result == 0)
		self_refuse_ticks(REFUSAL_TINY_STACK, false);
	if (stack && size >= THREAD_ROOMY_STACK_BYTES && result == 0)
		self_note_signal_stack(false);
	/* Rust and others query first, and install no stack of their own if they find ours. */
	if (result == 0 && !stack && earlier && self_thread && process_is_ours() &&
	    earlier->ss_sp == thread_signal_stack(self_thread))
		handler_stack_adopt();
	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : 0;
}
