#include "collector/sampling/perf_sample.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"

/* The exporter allows a thread's records to lag 20 ms behind its clock. */
#define MOST_HELD_NS (16 * NS_PER_MS)
#define LEAST_RELEASED_NS (2 * NS_PER_MS)
#define LONGEST_REST_NS (10 * NS_PER_MS)
/* After a slow sample, ticks are skipped for this many times as long. Sampling then takes a quarter
 * of the thread's time at most. */
#define REST_PER_COST 3
/* A few samples are slow in any program: the first, and those that meet a new library. */
#define SKIPS_WORTH_A_NOTICE 2000
/* How long after reading the clock the thread may still be returning from our handler. */
#define HANDLER_RETURN_NS 20000

/* The value of the thread's clock up to which time has been recorded, or held back. */
static uint64_t seen_ns(const struct thread *thread)
{
	return thread->accounted_ns + thread->perf.held_user_ns + thread->perf.held_kernel_ns;
}

static uint64_t unseen_ns(const struct thread *thread, uint64_t clock_ns)
{
	return clock_ns > seen_ns(thread) ? clock_ns - seen_ns(thread) : 0;
}

static uint64_t whole_periods_ns(uint64_t time_ns)
{
	return time_ns - time_ns % perf_event_period_ns();
}

/* Within this much time in the kernel, the timer would have found the thread there. If it has not,
 * our signal was blocked, and the time goes to the next sample as it does with a timer alone. */
static bool was_blocked_for(uint64_t silent_ns)
{
	return silent_ns > perf_event_kernel_tick_ns() + perf_event_period_ns();
}

void perf_sample_begin(struct thread *thread)
{
	thread->perf.last_signal_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	thread->perf.held_user_ns += unseen_ns(thread, thread->perf.last_signal_ns);
}

/* No timer has found the thread in the kernel for long. The ticks may have been lost in another
 * way, as by throttling, so the time gets no mode. */
static void release_excess(struct thread *thread)
{
	if (thread->perf.held_kernel_ns <= MOST_HELD_NS)
		return;

	uint64_t excess_ns = thread->perf.held_kernel_ns - MOST_HELD_NS + LEAST_RELEASED_NS;
	thread->perf.held_kernel_ns -= excess_ns;
	sample_record_without_stack(thread, excess_ns, 0);
}

/* The event also counts our handler's time. If a sample took longer than the period, the next tick
 * would be due at once, and the host would never run again. */
static void rest_if_slow(struct thread *thread, uint64_t began_ns)
{
	uint64_t clock_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t rest_ns = (clock_ns - began_ns) * REST_PER_COST;

	/* The ticks that fell meanwhile were merged into one, and not dropped in the kernel. */
	thread->perf.held_user_ns += whole_periods_ns(unseen_ns(thread, clock_ns));
	thread->perf.rests_until_ns =
		clock_ns + (rest_ns < LONGEST_REST_NS ? rest_ns : LONGEST_REST_NS);
}

static void take_sample(struct thread *thread, const ucontext_t *context, uint64_t clock_ns,
			struct sample_weight weight)
{
	uint64_t began_ns = kernel_wall_time_ns();

	sample_take(thread, context, weight);
	/* The wall clock is only a cheap first test: the thread may have been preempted. */
	if ((kernel_wall_time_ns() - began_ns) * (REST_PER_COST + 1) > perf_event_period_ns())
		rest_if_slow(thread, clock_ns);
}

static void note_skip(struct thread *thread)
{
	if (++thread->perf.skipped_ticks == SKIPS_WORTH_A_NOTICE)
		recording_notice(
			"some stacks take so long to read that they are sampled below the "
			"rate, to leave the program three quarters of its time; totals stay "
			"right. Lower --rate or --depth");
}

void perf_sample_on_event(struct thread *thread, const ucontext_t *context)
{
	struct thread_perf *perf = &thread->perf;
	uint64_t period_ns = perf_event_period_ns();
	uint64_t clock_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t elapsed_ns = unseen_ns(thread, clock_ns);

	perf->last_signal_ns = clock_ns;
	if (elapsed_ns < period_ns / 2) /* it has queued up behind another */
		return;

	uint64_t dropped_ns = whole_periods_ns(elapsed_ns - period_ns / 2);
	bool is_late =
		was_blocked_for(dropped_ns) || (dropped_ns && arch_was_changing_mask(context));

	if (!is_late)
		perf->held_kernel_ns += dropped_ns;
	perf->held_user_ns += is_late ? elapsed_ns : elapsed_ns - dropped_ns;
	if (clock_ns < perf->rests_until_ns) {
		note_skip(thread);
		return;
	}

	struct sample_weight weight = {perf->held_user_ns, is_late ? dropped_ns : 0, false};
	perf->held_user_ns = 0;
	take_sample(thread, context, clock_ns, weight);
	release_excess(thread);
}

void perf_sample_on_timer(struct thread *thread, const ucontext_t *context)
{
	struct thread_perf *perf = &thread->perf;
	uint64_t tick_ns = perf_event_kernel_tick_ns();
	uint64_t clock_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t own_ns = whole_periods_ns(unseen_ns(thread, clock_ns));
	bool is_kernel = cpu_mode_tick_is_kernel(
		&thread->mode, context, clock_ns - perf->last_signal_ns < HANDLER_RETURN_NS);

	if (!is_kernel) {
		if (was_blocked_for(own_ns))
			take_sample(thread, context, clock_ns,
				    (struct sample_weight){own_ns, own_ns, false});
		else
			perf->held_kernel_ns += own_ns;
		release_excess(thread);
		/* The event may have used up its budget, and its last signal been lost. */
		perf->is_due = perf->budget && clock_ns - perf->last_signal_ns > MOST_HELD_NS;
		return;
	}

	/* A call that lasts a whole tick is sure to be found, and so stands only for itself. The
	 * shorter it is, the more of the calls that were not found it stands for. */
	uint64_t others_ns =
		own_ns < tick_ns ? perf->held_kernel_ns * (tick_ns - own_ns) / tick_ns : 0;
	perf->held_kernel_ns -= others_ns;
	if (own_ns + others_ns)
		take_sample(thread, context, clock_ns,
			    (struct sample_weight){own_ns + others_ns, 0, true});
}

void perf_sample_end(struct thread *thread)
{
	uint64_t held_ns = thread->perf.held_kernel_ns;

	thread->perf.held_kernel_ns = thread->perf.held_user_ns = 0;
	if (held_ns)
		sample_record_without_stack(thread, held_ns, RECORD_KERNEL);
}
