/* A host that knows nothing of any profiler: its memory, and its cost for each child and thread. */
#include "tests/bench/deep_stack.h"

#include <spawn.h>
#include <stdbool.h>

#define ROUNDS 200

static void work(void)
{
	spin_us(1000000);
}

static void *working_thread(void *unused)
{
	CALL_AT_DEPTH_32(work);
	return unused;
}

/* Resident KiB after two threads have worked, with the ring's apart. */
static void memory(char **arguments)
{
	pthread_t other = start_thread(working_thread, arguments);
	uint64_t resident_kib[2] = {0};
	bool in_ring = false;
	char line[1024];

	working_thread(NULL);
	join_thread(other);
	FILE *mappings = fopen("/proc/self/smaps", "re");
	while (fgets(line, sizeof line, mappings)) {
		if (strncmp(line, "Rss:", 4) == 0)
			resident_kib[in_ring] += strtoull(line + 4, NULL, 10);
		else if (line[strspn(line, "0123456789abcdef")] == '-')
			in_ring = strstr(line, ".ring") != NULL;
	}
	fclose(mappings);
	report("other_kib", resident_kib[false]);
	report("ring_kib", resident_kib[true]);
}

static void spin_a_while(void)
{
	spin_rounds(1000000000);
}

/* The CPU time and the wall time that a fixed loop takes. */
static void fixed_work(char **arguments)
{
	uint64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	(void)arguments;
	CALL_AT_DEPTH_32(spin_a_while);
	report("elapsed_ns", clock_ns(CLOCK_MONOTONIC) - start_ns);
	report("thread_ns", clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns);
}

static void *empty_thread(void *unused)
{
	return unused;
}

static void start_thread_only(void)
{
	join_thread(start_thread(empty_thread, NULL));
}

static void spawn_child(void)
{
	pid_t child = -1;

	posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ);
	CHECK(wait_for(child) == 0);
}

static void fork_and_exec(void)
{
	pid_t child = fork();

	if (child == 0)
		CHECK(execl("/bin/true", "true", NULL) == 0);
	CHECK(wait_for(child) == 0);
}

static void time_each(const char *name, void (*action)(void))
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < ROUNDS; i++)
		action();
	report(name, (clock_ns(CLOCK_MONOTONIC) - start_ns) / ROUNDS);
}

/* Wall-clock nanoseconds from the start of each to its end. */
static void starts(char **arguments)
{
	(void)arguments;
	time_each("thread", start_thread_only);
	time_each("spawn", spawn_child);
	time_each("fork_and_exec", fork_and_exec);
}

SCENARIO_MAIN(SCENARIO(memory), SCENARIO(fixed_work), SCENARIO(starts))
