/*
 * What the host programs share. Each is a table of scenarios, picked by the first argument. A
 * scenario checks for itself what only the host can see, and prints "name value" lines for the
 * test.
 */
#ifndef TESTS_WORKLOADS_HOSTS_SCENARIO_H
#define TESTS_WORKLOADS_HOSTS_SCENARIO_H

#include "shm/base/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
	((condition) ? (void)0                                                                     \
		     : (fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", __FILE__, __LINE__,      \
				#condition, errno),                                                \
			_exit(99)))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Keeps a function's own name and frame: no inlining, cloning or identical-code folding. */
#if defined(__clang__)
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noipa))
#endif
/* Put after a call, to keep it from becoming a tail call. */
#define KEEP_FRAME() __asm__ volatile("")

static inline __attribute__((always_inline)) void spin_rounds(unsigned long rounds)
{
	for (unsigned long value = 1; rounds > 0; rounds--) {
		value = value * 33 + 1;
		__asm__ volatile("" : "+r"(value));
	}
}

/* Spins for this much CPU time, and returns how many nanoseconds it really took. */
static inline __attribute__((always_inline)) uint64_t spin_us(uint64_t microseconds)
{
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t spent_ns = 0;

	/* Reading the CPU clock lets the scheduler switch threads between kernel ticks, so a thread
	 * that shares a core can miss tick after tick. Long spins therefore mostly watch the
	 * monotonic clock. */
	do {
		uint64_t end_ns = microseconds < 50000 ? 0
						       : clock_ns(CLOCK_MONOTONIC) +
								 microseconds * 1000 - spent_ns;

		do
			spin_rounds(end_ns ? 2000000 : 50000);
		while (end_ns && clock_ns(CLOCK_MONOTONIC) < end_ns);
	} while ((spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) < microseconds * 1000);
	return spent_ns;
}

#define SPINNER(name)                                                                              \
	static NAMED uint64_t name(uint64_t milliseconds)                                          \
	{                                                                                          \
		return spin_us(milliseconds * 1000);                                               \
	}

static inline void report(const char *name, uint64_t value)
{
	printf("%s %llu\n", name, (unsigned long long)value);
	fflush(stdout);
}

static inline uint64_t usage_ns(int who)
{
	struct rusage usage;

	CHECK(getrusage(who, &usage) == 0);
	return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SECOND +
	       (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

static inline pthread_t start_thread(void *(*routine)(void *), void *argument)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
	return thread;
}

static inline void join_thread(pthread_t thread)
{
	CHECK(pthread_join(thread, NULL) == 0);
}

static inline int wait_for(pid_t child)
{
	int status = 0;

	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

/* How many lines of a file in /proc start with `prefix`. */
static inline unsigned count_lines(const char *path, const char *prefix)
{
	FILE *file = fopen(path, "re");
	char line[1024];
	unsigned count = 0;

	while (file && fgets(line, sizeof line, file))
		count += strncmp(line, prefix, strlen(prefix)) == 0;
	if (file)
		fclose(file);
	return count;
}

static inline unsigned count_descriptors(void)
{
	unsigned count = 0;
	char path[32];
	char letter;

	for (int fd = 0; fd < 256; fd++) {
		snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
		count += readlink(path, &letter, 1) > 0;
	}
	return count;
}

struct scenario {
	const char *name;
	void (*run)(char **arguments);
};

#define SCENARIO(function)                                                                         \
	{                                                                                          \
#function, function                                                                \
	}

static inline int run_scenario(const struct scenario *scenarios, size_t count, char **argv)
{
	for (size_t i = 0; argv[1] && i < count; i++) {
		if (strcmp(argv[1], scenarios[i].name) != 0)
			continue;
		scenarios[i].run(argv + 2);
		report("cpu_ns", usage_ns(RUSAGE_SELF) + usage_ns(RUSAGE_CHILDREN));
		return 0;
	}
	fprintf(stderr, "%s: no such scenario\n", argv[0]);
	return 2;
}

#define SCENARIO_MAIN(...)                                                                         \
	int main(int argc, char **argv)                                                            \
	{                                                                                          \
		static const struct scenario scenarios[] = {__VA_ARGS__};                          \
		(void)argc;                                                                        \
		return run_scenario(scenarios, COUNT_OF(scenarios), argv);                         \
	}

#endif
