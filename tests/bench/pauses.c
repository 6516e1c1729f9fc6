/*
 * A library that a busy loop in any language calls, to measure what a SIGPROF profiler adds to the
 * process. Comparing two runs can't resolve 0.1% on a virtual machine, so it times each sample
 * directly.
 *
 * The loop reads the clock, and a gap between two readings is a pause. A signal comes on a kernel
 * tick, which pauses the loop anyway, so its cost is its pause less that of a tick with no signal.
 */
#include "collector/sampling/thread.h"
#include "shm/base/clock.h"
#include "shm/base/raw_syscall.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_PAUSES 100000
#define SHORTEST_PAUSE_NS 700
#define LONGEST_PAUSE_NS 500000
/* A signal frame covers some of the words this far down from the top of its stack. */
#define MARK_WORDS 512
#define MARK (UINT64_MAX / 3)

/* Call it once the profiler runs. */
void pauses_begin(void);
void pauses_spin(unsigned milliseconds);
/* For a loop in an interpreter: call the first before the loop, and the second in each iteration.
 * Both return 0, which is false to Ruby. */
long pauses_resume(void);
long pauses_step(void);
/* Prints, for the time since the last call: wall_ns, signals, signals_ns, other_threads_ns. */
void pauses_report(void);

struct pauses {
	size_t count;
	uint32_t ns[MAX_PAUSES];
};

static struct pauses with_signal;
static struct pauses without_signal;
static volatile sig_atomic_t had_signal;
static void (*profilers_handler)(int, siginfo_t *, void *);
static volatile uint64_t *marks;
static uint64_t last_ns;
static uint64_t began_ns;
static uint64_t others_began_ns;

static void note_signal(int number, siginfo_t *info, void *context)
{
	had_signal = true;
	profilers_handler(number, info, context);
}

static uint64_t other_threads_ns(void)
{
	uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - own_ns;
}

void pauses_begin(void)
{
	/* The kernel's struct sigaction, for a raw system call, since ringprof interposes
	 * libc's. */
	uintptr_t action[4] = {0};
	stack_t stack = {0};

	/* ringprof's helper thread would notice a wrapper around its handler and stop sampling, so
	 * detect its signals by marks on its signal stack instead. */
	raw_syscall(SYS_sigaltstack, 0, &stack);
	if (stack.ss_size == THREAD_SIGNAL_STACK_BYTES)
		marks = (uint64_t *)((char *)stack.ss_sp + stack.ss_size) - MARK_WORDS;
	raw_syscall(SYS_rt_sigaction, SIGPROF, 0, action, sizeof(uint64_t));
	if (!marks && action[0] && action[0] != (uintptr_t)note_signal) {
		profilers_handler = (__typeof__(profilers_handler))action[0];
		action[0] = (uintptr_t)note_signal;
		raw_syscall(SYS_rt_sigaction, SIGPROF, action, 0, sizeof(uint64_t));
	}
	with_signal.count = without_signal.count = 0;
	began_ns = clock_ns(CLOCK_MONOTONIC);
	others_began_ns = other_threads_ns();
}

static bool signal_came(void)
{
	bool came = had_signal;

	had_signal = false;
	for (size_t i = 0; marks && i < MARK_WORDS; i++) {
		came |= marks[i] != MARK;
		marks[i] = MARK;
	}
	return came;
}

long pauses_resume(void)
{
	signal_came();
	last_ns = clock_ns(CLOCK_MONOTONIC);
	return 0;
}

long pauses_step(void)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns - last_ns < SHORTEST_PAUSE_NS) {
		last_ns = now_ns;
		return 0;
	}

	struct pauses *kind = signal_came() ? &with_signal : &without_signal;
	if (kind->count < MAX_PAUSES)
		kind->ns[kind->count++] = (uint32_t)(now_ns - last_ns);
	return pauses_resume();
}

void pauses_spin(unsigned milliseconds)
{
	pauses_resume();
	for (uint64_t end_ns = last_ns + milliseconds * NS_PER_MS; last_ns < end_ns;)
		pauses_step();
}

static int compare(const void *left, const void *right)
{
	return (*(const uint32_t *)left > *(const uint32_t *)right) -
	       (*(const uint32_t *)left < *(const uint32_t *)right);
}

/* Leaves out the longest pauses, in which other processes had the CPU. */
static double median_ns(struct pauses *pauses)
{
	qsort(pauses->ns, pauses->count, sizeof *pauses->ns, compare);

	size_t count = pauses->count;
	while (count && pauses->ns[count - 1] > LONGEST_PAUSE_NS)
		count--;
	return count ? pauses->ns[count / 2] : 0;
}

void pauses_report(void)
{
	double cost_ns = median_ns(&with_signal) - median_ns(&without_signal);

	printf("%.0f %zu %.0f %.0f\n", (double)(clock_ns(CLOCK_MONOTONIC) - began_ns),
	       with_signal.count, cost_ns * (double)with_signal.count,
	       (double)(int64_t)(other_threads_ns() - others_began_ns));
	fflush(stdout);
	pauses_begin();
}
