/*
 * beside_empty_handler RATE SECONDS: how long a sample keeps the host from running, under the
 * preloaded profiler (ringprof or gperftools) and under an empty handler. A virtual machine's costs
 * swing twofold from one second to the next, so the two alternate within one process.
 *
 * A loop reads the clock, and a gap between two readings is a pause. The kernel's tick causes a
 * pause by itself, so only gaps in which a signal came are counted. Every handler is detected in
 * the same way: the kernel writes its signal frame over marks on the stack.
 */
#include "tests/bench/deep_stack.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/time.h>

#define MAX_PAUSES 100000
#define SHORTEST_PAUSE_NS 700
#define TURN_NS (100 * NS_PER_MS)
/* A signal frame covers some of the words this far down from where it starts. */
#define MARK_DEPTH_BYTES 4096
#define MARK (UINT64_MAX / 3)

struct contestant {
	void (*set_running)(bool runs);
	bool has_own_stack;
	size_t count;
	uint64_t pauses_ns[MAX_PAUSES];
};

static struct timespec period;
static timer_t empty_timer;
static struct contestant *current;

static void do_nothing(int number)
{
	(void)number;
}

static void create_empty_timer(void)
{
	struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};

	event._sigev_un._tid = gettid();
	CHECK(sigaction(SIGVTALRM, &action, NULL) == 0);
	CHECK(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &empty_timer) == 0);
}

static void run_empty(bool runs)
{
	CHECK(timer_settime(empty_timer, 0,
			    &(struct itimerspec){period, runs ? period : (struct timespec){0}},
			    NULL) == 0);
}

static void run_ringprof(bool runs)
{
	CHECK(((int (*)(void))dlsym(RTLD_DEFAULT, runs ? "ringprof_resume" : "ringprof_pause"))() ==
	      0);
}

/* Stops only the timer: ProfilerStop would free gperftools' tables, and cost it page faults. */
static void run_gperftools(bool runs)
{
	struct timeval time = {0, runs ? period.tv_nsec / 1000 : 0};

	CHECK(setitimer(ITIMER_PROF, &(struct itimerval){time, time}, NULL) == 0);
}

/* Returns whether a signal frame has overwritten the marks, and writes them again. */
static inline __attribute__((always_inline)) bool marks_were_overwritten(volatile uint64_t *top)
{
	bool overwritten = false;

	for (size_t depth = 8; depth < MARK_DEPTH_BYTES / 8; depth += 8) {
		overwritten |= *(top - depth) != MARK;
		*(top - depth) = MARK;
	}
	return overwritten;
}

static NAMED void take_turn(void)
{
	volatile uint64_t *top = (uint64_t *)((char *)__builtin_frame_address(0) - 512);
	stack_t own;

	if (current->has_own_stack) {
		CHECK(sigaltstack(NULL, &own) == 0 && own.ss_size > 0);
		top = (uint64_t *)((char *)own.ss_sp + own.ss_size);
	}
	current->set_running(true);
	marks_were_overwritten(top);
	uint64_t last_ns = clock_ns(CLOCK_MONOTONIC);
	for (uint64_t end_ns = last_ns + TURN_NS;
	     last_ns < end_ns && current->count < MAX_PAUSES;) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (now_ns - last_ns >= SHORTEST_PAUSE_NS) {
			if (marks_were_overwritten(top))
				current->pauses_ns[current->count++] = now_ns - last_ns;
			now_ns = clock_ns(CLOCK_MONOTONIC);
		}
		last_ns = now_ns;
	}
	current->set_running(false);
}

static int compare(const void *left, const void *right)
{
	return (*(const uint64_t *)left > *(const uint64_t *)right) -
	       (*(const uint64_t *)left < *(const uint64_t *)right);
}

static uint64_t median_ns(struct contestant *contestant)
{
	CHECK(contestant->count > 0);
	qsort(contestant->pauses_ns, contestant->count, sizeof *contestant->pauses_ns, compare);
	return contestant->pauses_ns[contestant->count / 2];
}

int main(int argc, char **argv)
{
	static struct contestant empty;
	static struct contestant profiler;

	CHECK(argc == 3);
	period.tv_nsec = (long)NS_PER_SECOND / strtol(argv[1], NULL, 10);
	create_empty_timer();
	empty.set_running = run_empty;
	profiler.has_own_stack = dlsym(RTLD_DEFAULT, "ringprof_pause") != NULL;
	profiler.set_running = profiler.has_own_stack ? run_ringprof : run_gperftools;
	profiler.set_running(false);

	for (uint64_t turns = strtoull(argv[2], NULL, 10) * NS_PER_SECOND / TURN_NS; turns > 0;
	     turns--) {
		current = turns % 2 ? &empty : &profiler;
		CALL_AT_DEPTH_32(take_turn);
	}
	report("empty_ns", median_ns(&empty));
	report("profiler_ns", median_ns(&profiler));
	return 0;
}
