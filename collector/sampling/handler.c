#include "collector/sampling/handler.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/sampling/guarded_handlers.h"
#include "collector/sampling/handler_stack.h"
#include "collector/sampling/interrupted_call.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/perf_sample.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/sample.h"
#include "collector/sampling/timer.h"
#include "shm/base/hot_path.h"

#define HOST_ACTION_SLOTS 4

/* Each change takes the next slot, so that a handler reads a whole action without a lock. */
static struct sigaction host_actions[HOST_ACTION_SLOTS];
static _Atomic unsigned host_action_changes;
static _Atomic bool host_action_is_spent; /* SA_RESETHAND */
static _Atomic bool installed;

struct tick {
	struct thread *thread;
	const siginfo_t *info;
	ucontext_t *context;
	bool is_from_event;
	bool needs_event;
	bool has_request;
	bool misses_time;
	bool endangers_handler;
};

static const struct sigaction *last_host_action(void)
{
	return &host_actions[atomic_load(&host_action_changes) % HOST_ACTION_SLOTS];
}

static const struct sigaction *host_action(void)
{
	static const struct sigaction default_action = {.sa_handler = SIG_DFL};

	return atomic_load(&host_action_is_spent) ? &default_action : last_host_action();
}

static bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void on_signal(int number, siginfo_t *info, void *context);
static int put_ours_in_place(const struct sigaction *hosts);

static void take_default_action(void)
{
	const struct kernel_action default_action = {0};

	/* The signal is blocked here, and ends the process when our handler returns. */
	raw_syscall(SYS_rt_sigaction, TIMER_SIGNAL, &default_action, 0, sizeof(uint64_t));
	raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), TIMER_SIGNAL);
}

struct host_call {
	const struct sigaction *action;
	siginfo_t *info;
	ucontext_t *context;
};

static void call_host(void *argument)
{
	const struct host_call *call = argument;
	void (*function)(int, siginfo_t *, void *) = call->action->sa_sigaction;

	kernel_change_mask_for_host(
		SIG_SETMASK,
		kernel_signals_in(&call->context->uc_sigmask) |
			kernel_signals_in(&call->action->sa_mask) |
			(call->action->sa_flags & SA_NODEFER ? 0 : SIGNAL_BIT(TIMER_SIGNAL)));
	/* The kernel too passes all three arguments to either kind of handler. */
	function(TIMER_SIGNAL, call->info, call->context);
}

static void call_host_off_alternate_stack(void *argument)
{
	const struct host_call *call = argument;

	handler_stack_leave_alternate(call->context);
	call_host(argument);
}

/* Returns the top of the stack that the host's handler would use if we weren't here, or NULL to
 * stay on the stack where the signal arrived. */
static void *find_stack_for(const struct sigaction *action, const ucontext_t *context)
{
	const stack_t *alternate = &context->uc_stack;
	uintptr_t sp = arch_context_stack_pointer(context);

	if (action->sa_flags & SA_ONSTACK)
		return handler_stack_may_move(action) ? handler_stack_find_room(context) : NULL;
	/* The handler didn't ask for an alternate stack, and may not fit on one. */
	return (uintptr_t)context - (uintptr_t)alternate->ss_sp < alternate->ss_size &&
			       sp - (uintptr_t)alternate->ss_sp >= alternate->ss_size &&
			       !kernel_is_valgrind()
		       ? (void *)((sp - RED_ZONE_BYTES) & ~15UL)
		       : NULL;
}

static __attribute__((noinline)) void pass_to_host(siginfo_t *info, ucontext_t *context)
{
	struct host_call call = {host_action(), info, context};
	struct sigaction in_place;

	/* A host that bypasses our interposers may save and restore our handler with signal(),
	 * which drops SA_SIGINFO. Then `info` is garbage, and this is most likely a tick. */
	if (libc()->sigaction(TIMER_SIGNAL, NULL, &in_place) == 0 &&
	    in_place.sa_sigaction == on_signal && !(in_place.sa_flags & SA_SIGINFO)) {
		put_ours_in_place(call.action);
		return;
	}
	if (!has_handler(call.action)) {
		if (call.action->sa_handler == SIG_DFL)
			take_default_action();
		return;
	}
	if (call.action->sa_flags & SA_RESETHAND)
		atomic_store(&host_action_is_spent, true);

	void *top = find_stack_for(call.action, context);
	if (top)
		arch_call_on_stack(&call, call_host_off_alternate_stack, top);
	else
		call_host(&call);
}

/* For a thread that has a perf event, or has had one, or is to get one. */
static __attribute__((noinline)) void sample_at_high_rate(struct tick *tick)
{
	struct thread *thread = tick->thread;
	struct thread_perf *perf = &thread->perf;

	if (tick->is_from_event) {
		if (perf->page)
			perf_sample_on_event(thread, tick->context);
	} else if (perf->page) {
		perf_sample_on_timer(thread, tick->context);
	} else {
		sample_on_timer(thread, tick->context, (uint32_t)tick->info->si_overrun);
	}
	tick->needs_event = perf->is_due || tick->info->si_code == POLL_HUP;
	/* With SIGPROF unblocked, the last signal of a closed event has arrived by now. */
	if ((!perf->page || perf->budget) &&
	    !(kernel_signals_in(&tick->context->uc_sigmask) & SIGNAL_BIT(TIMER_SIGNAL)))
		perf->may_get_sigprof = false;
}

HOT_CODE HOT_FIRST static void take_tick(void *argument)
{
	struct tick *tick = argument;
	struct thread *thread = tick->thread;
	struct call_registers call;

	if (arch_may_repeat_call(tick->context, &call))
		interrupted_call_restore(tick->context, &call);
	/* A thread that existed before the start has no signal stack yet, since only the thread
	 * itself can install one. The kernel installs the stack in the context when the handler
	 * returns. */
	if (tick->context->uc_stack.ss_size == 0 && !thread->signal_stack_was_set_up)
		tick->context->uc_stack = thread_signal_stack_range(thread);
	else if (tick->context->uc_stack.ss_size == 0)
		handler_stack_recover(thread, tick->context);
	thread->signal_stack_was_set_up = true;
	if (kernel_signals_in(&tick->context->uc_sigmask) & SIGNAL_BIT(SIGBUS))
		kernel_block_signals(); /* which unblocks SIGBUS */

	tick->has_request = recording_has_request();
	if (!tick->has_request && !recording.discards_ticks) {
		if (recording.needs_perf_events)
			sample_at_high_rate(tick);
		else if (!tick->is_from_event)
			sample_on_timer(thread, tick->context, (uint32_t)tick->info->si_overrun);
	}
	tick->misses_time = recording_take_missing_time();
	tick->endangers_handler =
		tick->info->si_signo != TIMER_SIGNAL &&
		timer_endangers_handler(thread, kernel_signals_in(&tick->context->uc_sigmask));
}

/* False for a late signal from a timer that has been deleted. A late one from a perf event does no
 * harm, since the thread's clock gives its weight. */
static inline bool is_current(const struct tick *tick)
{
	return tick->is_from_event ? atomic_load(&tick->thread->timer_serial) != 0
				   : timer_is_current(tick->thread, tick->info);
}

/* Uses very little of the stack that it is called on, which may be the host's, and nearly full. */
HOT_CODE static void on_signal(int number, siginfo_t *info, void *context)
{
	struct tick tick = {.thread = timer_thread_of(info), .info = info, .context = context};

	if (!tick.thread && perf_event_sent(info)) {
		tick.is_from_event = true;
		tick.thread = perf_event_own_thread();
		if (!tick.thread)
			return;
	}

	struct thread *thread = tick.thread;
	if (!thread) {
		if (number == TIMER_SIGNAL)
			pass_to_host(info, context);
		else
			reserved_signal_pass_on(number, info, context);
		return;
	}
	/* Sequentially consistent. Partner: timer_disarm(). Ticks can nest only where libunwind has
	 * unblocked the reserved signals. */
	if (atomic_fetch_add(&thread->handlers_inside, 1) == 0 && is_current(&tick)) {
		char *stack = thread_signal_stack(thread);
		uintptr_t room = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack;

		/* Skip the sample if a handler of the host has used up most of our signal stack. */
		if (room >= THREAD_SIGNAL_STACK_BYTES)
			arch_call_on_stack(&tick, take_tick, stack + THREAD_WORK_STACK_BYTES);
		else if (room >= THREAD_WORK_STACK_BYTES)
			take_tick(&tick);
	}
	atomic_fetch_sub_explicit(&thread->handlers_inside, 1, memory_order_release);
	/* Serving a request waits until no thread counts as inside this handler, so it must come
	 * after the decrement. */
	if (tick.has_request)
		recording.serve_request();
	if (tick.needs_event)
		registry_renew_own_event();
	if (tick.misses_time)
		registry_find_missing_time();
	/* The thread has unblocked signals without calling our interposers, as Go's threads do. */
	if (tick.endangers_handler)
		registry_protect_handlers(~kernel_signals_in(&tick.context->uc_sigmask));
}

static int put_ours_in_place(const struct sigaction *hosts)
{
	struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};

	if (!has_handler(hosts) || hosts->sa_flags & SA_RESTART)
		ours.sa_flags |= SA_RESTART;
	/* Block what kernel_block_signals() blocks, so that no handler of the host can nest inside
	 * ours or longjmp out of it. */
	memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
	sigdelset(&ours.sa_mask, SIGBUS);
	return libc()->sigaction(TIMER_SIGNAL, &ours, NULL) < 0 ? -errno : 0;
}

int handler_swap_host_action(const struct sigaction *action, struct sigaction *earlier)
{
	unsigned changes = atomic_load(&host_action_changes);

	/* A host that read our handler by a raw system call may try to set it again. */
	if (action && action->sa_sigaction == on_signal)
		action = NULL;
	if (action)
		host_actions[(changes + 1) % HOST_ACTION_SLOTS] = *action;
	if (earlier) {
		*earlier = *last_host_action();
		earlier->sa_handler = host_action()->sa_handler;
	}
	if (!action)
		return 0;
	if (has_handler(action))
		interrupted_call_give_up();
	perf_event_note_host_handler(has_handler(action));
	registry_drop_unsafe_events();
	if (guarded_handlers_add(TIMER_SIGNAL,
				 &(struct kernel_action){.handler = action->sa_sigaction}))
		registry_renew_signals();
	atomic_store(&host_action_changes, changes + 1);
	atomic_store(&host_action_is_spent, false);
	return put_ours_in_place(host_action());
}

int handler_install(void)
{
	struct sigaction current;

	if (libc()->sigaction(TIMER_SIGNAL, NULL, &current) < 0)
		return -errno;
	int result = handler_swap_host_action(&current, NULL);
	if (result < 0)
		return result;
	reserved_signal_prepare(on_signal);
	guarded_handlers_find();
	atomic_store(&installed, true);
	return 0;
}

bool handler_was_installed(void)
{
	return atomic_load(&installed);
}

bool handler_host_uses_signal(void)
{
	return has_handler(host_action());
}

bool handler_was_displaced(void)
{
	struct sigaction current;

	return libc()->sigaction(TIMER_SIGNAL, NULL, &current) == 0 &&
	       current.sa_sigaction != on_signal;
}

bool handler_was_reset(void)
{
	struct sigaction current;

	return libc()->sigaction(TIMER_SIGNAL, NULL, &current) == 0 &&
	       current.sa_handler == SIG_DFL;
}
