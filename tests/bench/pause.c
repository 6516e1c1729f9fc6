/*
 * pause none|empty|preloaded RATE SECONDS: how long a sample keeps the host from running.
 *
 * A loop reads the clock, and a gap between two readings is a pause. Timers fire on the kernel's
 * tick, which is a pause of its own, so the gaps that count are those in which a signal came. Any
 * handler is found out the same way: the kernel writes the signal frame over a mark on its stack.
 * With `none`, every gap counts, which gives the bare tick.
 */
#include "tests/bench/deep_stack.h"

#include <signal.h>
#include <stdbool.h>

#define MAX_GAPS 100000
#define SHORTEST_GAP_NS 700
/* The kernel's copy of the registers covers the words this far down from where the frame starts. */
#define MARK_DEPTH_BYTES 4096

static uint64_t gaps[MAX_GAPS];
static size_t gap_count;
static uint64_t duration_ns;
static bool counts_every_gap;

static void do_nothing(int number)
{
	(void)number;
}

static void start_empty_handler(long rate)
{
	struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
	struct timespec period = {0, (long)NS_PER_SECOND / rate};
	timer_t timer;

	event._sigev_un._tid = gettid();
	CHECK(sigaction(SIGPROF, &action, NULL) == 0);
	CHECK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0);
}

static volatile uint64_t *signal_stack_top(char *own_frame)
{
	stack_t stack;

	/* Only the collector brings an alternate stack. */
	CHECK(sigaltstack(NULL, &stack) == 0);
	return (uint64_t *)(stack.ss_size ? (char *)stack.ss_sp + stack.ss_size : own_frame - 512);
}

/* Whether the marks were overwritten; sets them again. Some words of a frame are never written. */
static inline bool frame_was_written(volatile uint64_t *top)
{
	bool written = false;

	for (size_t depth = 8; depth < MARK_DEPTH_BYTES / 8; depth += 8) {
		written |= *(top - depth) != UINT64_MAX / 3;
		*(top - depth) = UINT64_MAX / 3;
	}
	return written;
}

static NAMED void watch_the_clock(void)
{
	volatile uint64_t *top = signal_stack_top(__builtin_frame_address(0));
	uint64_t last_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t end_ns = last_ns + duration_ns;

	frame_was_written(top);
	while (last_ns < end_ns && gap_count < MAX_GAPS) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (now_ns - last_ns >= SHORTEST_GAP_NS) {
			if (frame_was_written(top) || counts_every_gap)
				gaps[gap_count++] = now_ns - last_ns;
			now_ns = clock_ns(CLOCK_MONOTONIC);
		}
		last_ns = now_ns;
	}
}

static int compare(const void *left, const void *right)
{
	return (*(const uint64_t *)left > *(const uint64_t *)right) -
	       (*(const uint64_t *)left < *(const uint64_t *)right);
}

int main(int argc, char **argv)
{
	CHECK(argc == 4);
	counts_every_gap = strcmp(argv[1], "none") == 0;
	duration_ns = (uint64_t)(strtod(argv[3], NULL) * 1e9);
	if (strcmp(argv[1], "empty") == 0)
		start_empty_handler(strtol(argv[2], NULL, 10));
	CALL_AT_DEPTH_32(watch_the_clock);

	CHECK(gap_count > 0);
	qsort(gaps, gap_count, sizeof *gaps, compare);
	report("pauses", gap_count);
	report("median_ns", gaps[gap_count / 2]);
	return 0;
}
