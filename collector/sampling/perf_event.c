#include "collector/sampling/perf_event.h"
#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"
#include "collector/base/thread_sanitizer.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/reserved_signal.h"
#include "shm/base/task_clock.h"

#include <string.h>
#include <sys/resource.h>

/* Each takes a mapping and a locked page, which the host may need. */
#define MAX_EVENTS 1024
/* No kernel ticks more slowly, so rates up to the default make no call here. */
#define LONGEST_TICK_NS (10 * NS_PER_MS)
/*
 * The reserved signals are real-time signals, which queue up if a thread blocks them by a raw
 * system call. At RLIMIT_SIGPENDING the kernel sends SIGIO instead, which kills. So such an event
 * stops after a budget of signals, and its last one has it replaced. All budgets together stay
 * within half of the limit, and each takes this fraction of what is left.
 */
#define BUDGET_DIVISOR 64
#define LEAST_BUDGET 64
#define MOST_BUDGET 4096
#define CONSEQUENCE                                                                                \
	"threads without a perf event are sampled only on the kernel's tick, below the rate; "     \
	"totals stay right. The cause: "

enum filter_state {
	FILTER_UNKNOWN,   /* before the first start */
	FILTER_UNSAFE,    /* if the thread has a filter, it came after the start */
	FILTER_INHERITED, /* it was there at the start, and has yet to be probed */
	FILTER_ALLOWS,
	FILTER_REFUSES,
};

static uint32_t rate_hz;
static _Atomic uint64_t real_period_ns;
static _Atomic uint64_t kernel_tick_ns;
static enum filter_state filter;
static bool has_seen_filter;
static bool avoids_discarding;
static int lasting_error; /* no later attempt at this rate would do better */
static uint64_t budgets;
static bool avoids_reserved;
static _Atomic bool host_has_handler;
static _Atomic bool was_used;

/* An event's signal carries no value, so a handler finds its thread here. Thread-local storage
 * would not do for threads that never registered. */
static _Atomic uint32_t tids[MAX_EVENTS];
static struct thread *_Atomic threads[MAX_EVENTS];

bool perf_event_plan(uint64_t period_ns)
{
	if (filter == FILTER_UNKNOWN)
		filter = kernel_may_kill() ? FILTER_INHERITED : FILTER_UNSAFE;
	if (period_ns >= LONGEST_TICK_NS)
		return false;
	if (!kernel_tick_ns && !has_seen_filter)
		kernel_tick_ns = task_clock_kernel_tick_ns();
	lasting_error = 0;
	rate_hz = (uint32_t)(NS_PER_SECOND / recording_drifted_ns(period_ns));
	real_period_ns = NS_PER_SECOND / rate_hz;
	/* The margin is for a tick that is not a whole number of nanoseconds. */
	if (period_ns + 1 >= perf_event_kernel_tick_ns())
		return false;
	/* Said here, and not by each thread: ThreadSanitizer would see a handler's calls to libc,
	 * but not our lock, and report a race. */
	if (kernel_is_valgrind() || thread_sanitizer_is_here()) {
		recording_notice(CONSEQUENCE "valgrind and ThreadSanitizer hold signals back, so "
					     "perf events are not used");
		return false;
	}
	return true;
}

uint64_t perf_event_period_ns(void)
{
	/* Relaxed, here and below: they change only while no thread has an event. */
	return atomic_load_explicit(&real_period_ns, memory_order_relaxed);
}

uint64_t perf_event_kernel_tick_ns(void)
{
	uint64_t tick_ns = atomic_load_explicit(&kernel_tick_ns, memory_order_relaxed);

	return tick_ns ? tick_ns : TASK_CLOCK_USUAL_TICK_NS;
}

static bool host_has_one_thread(void)
{
	return kernel_count_threads() == (own_time_has_thread() ? 2 : 1);
}

bool perf_event_is_cheap_for(const struct thread *thread)
{
	return thread->tid == kernel_pid() && thread->tid == kernel_tid() && host_has_one_thread();
}

struct opening {
	struct task_clock_plan plan;
	void *page;
};

static int start_clock(void *argument)
{
	struct opening *opening = argument;

	return task_clock_start(&opening->plan, &opening->page);
}

/* In a child that has every signal blocked, and ends right away. */
static bool try_opening(void)
{
	struct opening opening = {{kernel_tid(), rate_hz, SIGPROF, 1}, NULL};

	raw_syscall(SYS_rt_sigtimedwait, &(uint64_t){0}, 0, &(struct timespec){0},
		    sizeof(uint64_t));
	descriptors_run_apart(start_clock, &opening);
	return true;
}

static bool filter_may_kill(void)
{
	if (has_seen_filter)
		return true;
	if (!kernel_may_kill())
		return false;
	if (filter == FILTER_INHERITED)
		filter = kernel_try_in_child(try_opening) ? FILTER_ALLOWS : FILTER_REFUSES;
	return filter != FILTER_ALLOWS;
}

/* 0 when none can be spared. */
static uint32_t next_budget(void)
{
	struct rlimit limit = {0};

	raw_syscall(SYS_prlimit64, 0, RLIMIT_SIGPENDING, 0, &limit);
	uint64_t share = limit.rlim_cur / 2;
	uint64_t budget = share > budgets ? (share - budgets) / BUDGET_DIVISOR : 0;

	return avoids_reserved || budget < LEAST_BUDGET ? 0
	       : budget < MOST_BUDGET                   ? (uint32_t)budget
							: MOST_BUDGET;
}

/* The slot that holds `wanted`, searching from where thread `tid` belongs. -1 if none does. */
static int find_slot(uint32_t tid, uint32_t wanted)
{
	for (uint32_t i = 0; i < MAX_EVENTS; i++)
		if (atomic_load(&tids[(tid + i) % MAX_EVENTS]) == wanted)
			return (int)((tid + i) % MAX_EVENTS);
	return -1;
}

static bool take_slot(struct thread *thread)
{
	int slot = thread->perf.slot ? thread->perf.slot - 1 : find_slot(thread->tid, 0);

	if (slot < 0)
		return false;
	atomic_store(&threads[slot], thread);
	atomic_store(&tids[slot], thread->tid);
	thread->perf.slot = (uint16_t)(slot + 1);
	return true;
}

/* Returns NULL, or the reason why the thread gets no event. */
static const char *open_event(struct thread *thread)
{
	bool is_reserved = thread->timer_signal != SIGPROF;
	struct opening opening = {
		{thread->tid, rate_hz, thread->timer_signal, is_reserved ? next_budget() : 0},
		NULL};

	if (lasting_error)
		return task_clock_error_text(lasting_error);
	if (filter_may_kill())
		return "a seccomp filter may kill the program for using perf events";
	if (!is_reserved && host_has_handler)
		return "the program handles SIGPROF itself, and perf events could displace its "
		       "signals";
	if (is_reserved && !opening.plan.budget)
		return "the perf event of a thread that blocks SIGPROF needs room under the limit "
		       "on pending signals (ulimit -i), and what is left is kept for the program";
	if (!take_slot(thread))
		return "at most 1024 threads of a process get a perf event";

	atomic_store(&was_used, true);
	/* Another thread could notice a descriptor in the host's table, or close it. */
	int result = host_has_one_thread() ? start_clock(&opening)
					   : descriptors_run_apart(start_clock, &opening);
	if (result == -EACCES || result == -EPERM || result == -ENOSYS ||
	    result == -TASK_CLOCK_REAL_TIME_KERNEL)
		lasting_error = result;
	if (result < 0)
		return task_clock_error_text(result);
	thread->perf.page = opening.page;
	thread->perf.budget = opening.plan.budget;
	thread->perf.may_get_sigprof |= !is_reserved;
	budgets += opening.plan.budget;
	return NULL;
}

bool perf_event_open_for(struct thread *thread)
{
	char text[NOTICE_TEXT_BYTES];
	const char *refusal = open_event(thread);

	if (refusal && strlen(refusal) + sizeof CONSEQUENCE <= sizeof text) {
		stpcpy(stpcpy(text, CONSEQUENCE), refusal);
		recording_notice(text);
	}
	return !refusal;
}

void perf_event_close(struct thread *thread)
{
	if (!thread->perf.page)
		return;
	task_clock_stop(thread->perf.page);
	thread->perf.page = NULL;
	budgets -= thread->perf.budget;
}

void perf_event_release(struct thread *thread)
{
	if (thread->perf.slot)
		atomic_store(&tids[thread->perf.slot - 1], 0);
	thread->perf.slot = 0;
}

void perf_event_forget_all(void)
{
	for (size_t i = 0; was_used && i < MAX_EVENTS; i++)
		if (atomic_load(&tids[i]))
			atomic_store(&tids[i], 0);
	budgets = 0;
}

bool perf_event_must_close(const struct thread *thread)
{
	return thread->perf.page &&
	       (avoids_discarding || (thread->perf.budget ? avoids_reserved : host_has_handler));
}

void perf_event_note_host_handler(bool has_handler)
{
	atomic_store(&host_has_handler, has_handler);
}

void perf_event_avoid_reserved_signals(void)
{
	avoids_reserved = true;
}

/* Opening an event takes calls whose arguments a filter may well check, which we can't follow. So
 * none is opened under a filter of the host's, though those that run go on. */
void perf_event_before_filter(const struct sock_fprog *new_filter)
{
	if (filter != FILTER_UNKNOWN)
		filter = FILTER_UNSAFE;
	if (!new_filter)
		return;
	has_seen_filter = true;
	avoids_discarding |= !seccomp_filter_allows(new_filter, SYS_rt_sigtimedwait);
}

bool perf_event_may_discard(void)
{
	return !avoids_discarding;
}

struct thread *perf_event_own_thread(void)
{
	uint32_t tid = kernel_tid();
	int slot = find_slot(tid, tid);

	return slot < 0 ? NULL : atomic_load(&threads[slot]);
}

bool perf_event_sent(const siginfo_t *info)
{
	if ((info->si_code != POLL_IN && info->si_code != POLL_HUP) || !perf_event_was_used())
		return false;
	if (info->si_signo != SIGPROF)
		return SIGNAL_BIT(info->si_signo) & RESERVED_SIGNALS;
	if (!atomic_load(&host_has_handler))
		return true;

	/* The host may have such events of its own, but one signal of ours may still be due. */
	const struct thread *thread = perf_event_own_thread();
	return thread && thread->perf.may_get_sigprof;
}

bool perf_event_was_used(void)
{
	return atomic_load(&was_used);
}
