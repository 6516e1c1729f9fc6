/* Work whose true split is known. */
#include "tests/workloads/hosts/scenario.h"

#include <threads.h>

SPINNER(sixty)
SPINNER(ten)
SPINNER(seventy_leaf)
SPINNER(thirty_leaf)
SPINNER(steady)

static inline __attribute__((always_inline)) uint64_t thirty(uint64_t milliseconds)
{
	return spin_us(milliseconds * 1000);
}

/* split MILLISECONDS */
static NAMED void split(char **arguments)
{
	uint64_t tenth_ms = strtoull(arguments[0], NULL, 10) / 10;

	sixty(6 * tenth_ms);
	thirty(3 * tenth_ms);
	ten(tenth_ms);
	KEEP_FRAME();
}

static void *seventy_thread(void *milliseconds)
{
	seventy_leaf((uintptr_t)milliseconds);
	return NULL;
}

static void *thirty_thread(void *milliseconds)
{
	thirty_leaf((uintptr_t)milliseconds);
	return NULL;
}

static void *idle_thread(void *unused)
{
	pause();
	return unused;
}

/* uneven_threads PAIRS */
static void uneven_threads(char **arguments)
{
	size_t pairs = strtoul(arguments[0], NULL, 10);
	pthread_t threads[64];

	CHECK(pairs > 0 && 2 * pairs <= COUNT_OF(threads));
	start_thread(idle_thread, NULL);
	for (size_t i = 0; i < pairs; i++) {
		threads[2 * i] = start_thread(seventy_thread, (void *)(700 / pairs));
		threads[2 * i + 1] = start_thread(thirty_thread, (void *)(300 / pairs));
	}
	for (size_t i = 0; i < 2 * pairs; i++)
		join_thread(threads[i]);
}

/* The collector last reads a thread's clock between the routine's return and the destructor of a
 * key created after its own, so these two sums bracket the profiled time. With many threads,
 * exiting takes 5% of a short-lived thread's time. */
static _Atomic uint64_t returned_ns;
static _Atomic uint64_t ended_ns;
static pthread_key_t end_key;

static void note_end(void *unused)
{
	(void)unused;
	ended_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void note_return(void)
{
	CHECK(pthread_setspecific(end_key, &end_key) == 0);
	returned_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void report_thread_times(void)
{
	report("returned_ns", returned_ns);
	report("ended_ns", ended_ns);
}

static void *brief_thread(void *unused)
{
	spin_us(2000);
	note_return();
	return unused;
}

static int c11_thread(void *unused)
{
	(void)unused;
	return (int)(steady(300) / NS_PER_SECOND) + 7;
}

/* brief_threads COUNT */
static void brief_threads(char **arguments)
{
	unsigned long count = strtoul(arguments[0], NULL, 10);
	unsigned mappings = 0;
	thrd_t other;
	int result = 0;

	CHECK(pthread_key_create(&end_key, note_end) == 0);
	CHECK(thrd_create(&other, c11_thread, NULL) == thrd_success);
	CHECK(thrd_join(other, &result) == thrd_success && result == 7);
	for (unsigned long i = 0; i < count; i += 2) {
		pthread_t pair[] = {start_thread(brief_thread, NULL),
				    start_thread(brief_thread, NULL)};

		join_thread(pair[0]);
		join_thread(pair[1]);
		if (i == 0)
			mappings = count_lines("/proc/self/maps", "");
	}
	CHECK(count_lines("/proc/self/timers", "ID:") <= 1);
	CHECK(count_lines("/proc/self/maps", "") <= mappings + 4);
	report_thread_times();
}

static pthread_barrier_t all_started;

static void *crowd_thread(void *unused)
{
	pthread_barrier_wait(&all_started);
	spin_us(300);
	note_return();
	return unused;
}

/* crowd COUNT: runs COUNT threads, all alive at once. */
static void crowd(char **arguments)
{
	static pthread_t threads[4096];
	unsigned count = (unsigned)strtoul(arguments[0], NULL, 10);

	CHECK(count <= COUNT_OF(threads));
	CHECK(pthread_key_create(&end_key, note_end) == 0);
	pthread_barrier_init(&all_started, NULL, count);
	for (unsigned i = 0; i < count; i++)
		threads[i] = start_thread(crowd_thread, NULL);
	for (unsigned i = 0; i < count; i++)
		join_thread(threads[i]);
	report_thread_times();
}

/* waiting_crowd COUNT: works a little among idle threads, then waits for its input to end */
static void waiting_crowd(char **arguments)
{
	for (unsigned long count = strtoul(arguments[0], NULL, 10); count > 0; count--)
		start_thread(idle_thread, NULL);
	steady(200);
	report("ready", 1);
	getchar();
}

/* Makes timer_create fail, since each timer counts against RLIMIT_SIGPENDING. */
static void no_timers_left(char **arguments)
{
	(void)arguments;
	CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
	join_thread(start_thread(seventy_thread, (void *)300));
}

static inline __attribute__((always_inline)) void spin_until(uint64_t cpu_ns)
{
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < cpu_ns)
		spin_rounds(100000);
}

static NAMED void early_phase(uint64_t cpu_ns)
{
	spin_until(cpu_ns);
}

static NAMED void late_phase(uint64_t cpu_ns)
{
	spin_until(cpu_ns);
}

/* lockstep PERIOD_MS COUNT: repeats a cycle exactly as long as the sampling period, measured on the
 * timer's own clock. */
static void lockstep(char **arguments)
{
	uint64_t period_ns = strtoull(arguments[0], NULL, 10) * NS_PER_MS;
	uint64_t at_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (unsigned long count = strtoul(arguments[1], NULL, 10); count > 0; count--) {
		early_phase(at_ns + period_ns / 2);
		late_phase(at_ns += period_ns);
	}
}

static NAMED void inside_libc(char **arguments)
{
	static char buffer[4 << 20];
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	(void)arguments;
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < 300 * NS_PER_MS) {
		for (int i = 0; i < 8; i++) {
			memset(buffer, i, sizeof buffer);
			__asm__ volatile("" : : "r"(buffer) : "memory");
		}
	}
	steady(300);
	KEEP_FRAME();
}

SCENARIO_MAIN(SCENARIO(split), SCENARIO(uneven_threads), SCENARIO(brief_threads), SCENARIO(crowd),
	      SCENARIO(waiting_crowd), SCENARIO(no_timers_left), SCENARIO(lockstep),
	      SCENARIO(inside_libc))
