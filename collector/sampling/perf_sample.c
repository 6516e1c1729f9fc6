#include "collector/sampling/perf_sample.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"

#include <sys/param.h>

/* The exporter allows a thread's records to lag 20 ms behind its clock. */
#define MOST_HELD_NS (16 * NS_PER_MS)
#define LEAST_RELEASED_NS (2 * NS_PER_MS)
/* Longer than any kernel's tick, so that a busy thread's timer comes first. */
#define LONGEST_UNREAD_NS (12 * NS_PER_MS)
#define LONGEST_REST_NS (10 * NS_PER_MS)
/* After a slow sample, ticks are skipped for this many times as long. Sampling then takes a quarter
 * of the thread's time at most. */
#define REST_PER_COST 3
/* A few samples are slow in any program: the first, and those that meet a new library. */
#define SKIPS_WORTH_A_NOTICE 2000
/* How long after a sample began the thread may still be returning from our handler. */
#define HANDLER_RETURN_NS 20000

static uint64_t whole_periods_ns(uint64_t time_ns)
{
	return time_ns - time_ns % perf_event_period_ns();
}

/*
 * Returns the CPU time that is neither recorded nor held back.
 *
 * Reading the CPU clock lets the scheduler switch threads. If each of the event's signals did that,
 * a thread that shares a core would lose it between the kernel's ticks, and its timer would seldom
 * fire. So most of them just count one period, and readings correct that.
 */
static uint64_t read_unseen_ns(struct thread *thread, uint64_t now_ns)
{
	struct thread_perf *perf = &thread->perf;
	uint64_t clock_ns = kernel_clock_ns(kernel_thread_clock(thread->tid));
	uint64_t seen_ns = thread->accounted_ns + perf->held_user_ns + perf->held_kernel_ns;
	/* The event also counts the time that a hypervisor takes away, and the clock does not. */
	uint64_t excess_ns = clock_ns && seen_ns > clock_ns ? seen_ns - clock_ns : 0;
	uint64_t repaid_ns = MIN(excess_ns, perf->held_kernel_ns);

	perf->last_reading_ns = now_ns;
	perf->held_kernel_ns -= repaid_ns;
	perf->debt_ns = excess_ns - repaid_ns;
	return clock_ns > seen_ns ? clock_ns - seen_ns : 0;
}

void perf_sample_begin(struct thread *thread)
{
	thread->perf.last_signal_ns = kernel_wall_time_ns();
	thread->perf.held_user_ns += read_unseen_ns(thread, thread->perf.last_signal_ns);
}

/* No timer has found the thread in the kernel for long. If the kernel's ticks have found it in user
 * code instead, the event's may have been lost in another way, as by throttling or a blocked
 * signal. The time then gets no mode. */
static bool release_excess(struct thread *thread)
{
	if (thread->perf.held_kernel_ns <= MOST_HELD_NS)
		return false;

	uint64_t excess_ns = thread->perf.held_kernel_ns - MOST_HELD_NS + LEAST_RELEASED_NS;
	thread->perf.held_kernel_ns -= excess_ns;
	bool is_kernel = cpu_mode_user_streak_ns(&thread->mode) <= MOST_HELD_NS / 2;
	sample_record_without_stack(thread, excess_ns, is_kernel ? RECORD_KERNEL : 0);
	return true;
}

/* The event also counts our handler's time. If samples took longer than the period, the next tick
 * would always be due at once, and the host would never run again. */
static void take_sample(struct thread *thread, const ucontext_t *context, uint64_t began_ns,
			struct sample_weight weight)
{
	struct thread_perf *perf = &thread->perf;
	uint64_t period_ns = perf_event_period_ns();

	sample_take(thread, context, weight);

	uint64_t now_ns = kernel_wall_time_ns();
	uint64_t cost_ns = now_ns - began_ns;
	/* One slow sample may only have been preempted. */
	uint64_t usual_ns = MIN(cost_ns, perf->last_cost_ns);

	perf->last_cost_ns = cost_ns;
	perf->rest_began_ns = now_ns;
	perf->rest_ns = usual_ns > period_ns / (REST_PER_COST + 1)
				? MIN(usual_ns * REST_PER_COST, LONGEST_REST_NS)
				: 0;
	if (cost_ns < 2 * period_ns)
		return;

	/* The ticks that fell meanwhile were not dropped in the kernel, but merged into the one
	 * that is now pending. */
	uint64_t unseen_ns = read_unseen_ns(thread, now_ns);
	uint64_t merged_ns = whole_periods_ns(MIN(cost_ns, unseen_ns));
	perf->held_user_ns += merged_ns - MIN(merged_ns, period_ns);
}

static void note_skip(struct thread *thread)
{
	if (++thread->perf.skipped_ticks == SKIPS_WORTH_A_NOTICE)
		recording_notice("some stacks take so long to read that they are sampled below the "
				 "rate, to leave the program three quarters of its time; totals "
				 "stay right. Lower --rate or --depth");
}

/* Holds the time that an event's signal stands for. Returns how late the signal is. */
static uint64_t count_signal(struct thread *thread, const ucontext_t *context, uint64_t now_ns)
{
	struct thread_perf *perf = &thread->perf;
	uint64_t period_ns = perf_event_period_ns();
	bool was_blocked = arch_was_changing_mask(context);
	bool was_queued = now_ns - perf->last_signal_ns < period_ns / 2;

	perf->last_signal_ns = now_ns;
	if (!was_blocked && !was_queued && now_ns - perf->last_reading_ns < LONGEST_UNREAD_NS) {
		uint64_t repaid_ns = MIN(perf->debt_ns, period_ns / 2);

		perf->debt_ns -= repaid_ns;
		perf->held_user_ns += period_ns - repaid_ns;
		return 0;
	}

	uint64_t unseen_ns = read_unseen_ns(thread, now_ns);
	if (unseen_ns < period_ns / 2)
		return 0;

	uint64_t dropped_ns = whole_periods_ns(unseen_ns - period_ns / 2);
	perf->held_user_ns += was_blocked ? unseen_ns : unseen_ns - dropped_ns;
	perf->held_kernel_ns += was_blocked ? 0 : dropped_ns;
	return was_blocked ? dropped_ns : 0;
}

void perf_sample_on_event(struct thread *thread, const ucontext_t *context)
{
	struct thread_perf *perf = &thread->perf;
	uint64_t now_ns = kernel_wall_time_ns();
	uint64_t late_ns = count_signal(thread, context, now_ns);
	struct sample_weight weight = {perf->held_user_ns, late_ns, false};

	if (now_ns - perf->rest_began_ns < perf->rest_ns) {
		note_skip(thread);
	} else if (weight.total_ns) {
		perf->held_user_ns = 0;
		take_sample(thread, context, now_ns, weight);
	}
	release_excess(thread);
}

void perf_sample_on_timer(struct thread *thread, const ucontext_t *context)
{
	struct thread_perf *perf = &thread->perf;
	uint64_t tick_ns = perf_event_kernel_tick_ns();
	uint64_t now_ns = kernel_wall_time_ns();
	uint64_t silent_ns = now_ns - perf->last_signal_ns;
	uint64_t dropped_ns = whole_periods_ns(read_unseen_ns(thread, now_ns));
	struct cpu_mode_tick tick =
		cpu_mode_of_tick(&thread->mode, context, silent_ns < HANDLER_RETURN_NS);
	struct sample_weight weight = {.is_kernel = tick.is_kernel};

	perf->held_kernel_ns += dropped_ns;
	if (tick.is_kernel) {
		/* A call that lasts a whole tick is sure to be found, and so stands only for
		 * itself. The shorter it is, the more of the calls that were not found it stands
		 * for. */
		uint64_t own_ns = MIN(dropped_ns, whole_periods_ns(silent_ns));
		uint64_t others_ns = perf->held_kernel_ns - own_ns;

		weight.total_ns = own_ns + others_ns * (tick_ns - MIN(own_ns, tick_ns)) / tick_ns;
	} else if (tick.user_ns > tick_ns + tick_ns / 2) {
		/* One signal for several ticks in user code: our signals were blocked. As with a
		 * timer alone, that time goes to the code that runs now. */
		weight.total_ns = weight.late_ns = MIN(perf->held_kernel_ns, tick.user_ns);
	}
	perf->held_kernel_ns -= weight.total_ns;
	if (weight.total_ns)
		take_sample(thread, context, now_ns, weight);
	/* The event may have used up its budget, and its last signal been lost. */
	perf->is_due = release_excess(thread) && perf->budget && silent_ns > MOST_HELD_NS;
}

void perf_sample_end(struct thread *thread)
{
	uint64_t dropped_ns = whole_periods_ns(read_unseen_ns(thread, 0));
	/* More than this would have been read already, had our signals not been blocked. */
	uint64_t held_ns =
		thread->perf.held_kernel_ns + (dropped_ns <= MOST_HELD_NS ? dropped_ns : 0);

	thread->perf.held_kernel_ns = thread->perf.held_user_ns = 0;
	if (held_ns)
		sample_record_without_stack(thread, held_ns, RECORD_KERNEL);
}
