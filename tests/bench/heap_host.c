/* heap_host loop THREADS PAIRS: the CPU time of one malloc and free of a small block.
 * heap_host hold: the resident memory with 1 GiB live, each block from another stack, after a
 * flood. */
#include "tests/workloads/heap/sites.h"

#define SLOTS 64
#define MAX_THREADS 16
#define BLOCK_BYTES 4096
#define HELD_BYTES (1UL << 30)
#define STACK_DEPTH 28

static unsigned long pairs;

/* Blocks of 16 to 256 bytes, each of which lives for SLOTS turns. */
static void *run_loop(void *spent_ns)
{
	void *blocks[SLOTS] = {0};
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (unsigned long i = 0; i < pairs; i++) {
		free(blocks[i % SLOTS]);
		blocks[i % SLOTS] = kept(malloc(16 + i * 16 % 256));
	}
	*(uint64_t *)spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	for (size_t i = 0; i < SLOTS; i++)
		free(blocks[i]);
	return NULL;
}

static void loop(char **arguments)
{
	size_t count = strtoul(arguments[0], NULL, 10);
	pthread_t threads[MAX_THREADS];
	uint64_t spent_ns[MAX_THREADS];

	CHECK(count > 0 && count <= MAX_THREADS);
	pairs = strtoul(arguments[1], NULL, 10);
	for (size_t i = 1; i < count; i++)
		threads[i] = start_thread(run_loop, &spent_ns[i]);
	run_loop(&spent_ns[0]);
	for (size_t i = 1; i < count; i++) {
		join_thread(threads[i]);
		spent_ns[0] += spent_ns[i];
	}
	printf("pair_ns %f\n", (double)spent_ns[0] / (double)(count * pairs));
}

static void *go_right(unsigned depth, unsigned long path);

/* NOLINTBEGIN(misc-no-recursion): the bits of `path` choose the stack */
static NAMED void *go_left(unsigned depth, unsigned long path)
{
	return kept(depth ? (path % 2 ? go_left : go_right)(depth - 1, path / 2)
			  : malloc(BLOCK_BYTES));
}

static NAMED void *go_right(unsigned depth, unsigned long path)
{
	return kept(depth ? (path % 2 ? go_left : go_right)(depth - 1, path / 2)
			  : malloc(BLOCK_BYTES));
}
/* NOLINTEND(misc-no-recursion) */

static void hold(char **arguments)
{
	(void)arguments;
	char line[256];

	for (unsigned long i = 0; i < HELD_BYTES / BLOCK_BYTES; i++)
		memset(go_left(STACK_DEPTH, i), 1, BLOCK_BYTES);
	for (unsigned long i = 0; i < 16 * HELD_BYTES / BLOCK_BYTES; i++)
		free(go_left(STACK_DEPTH, 0));

	FILE *rollup = fopen("/proc/self/smaps_rollup", "re");
	CHECK(rollup);
	while (fgets(line, sizeof line, rollup))
		if (strncmp(line, "Rss:", 4) == 0)
			report("rss_kib", strtoul(line + 4, NULL, 10));
	fclose(rollup);
}

SCENARIO_MAIN(SCENARIO(loop), SCENARIO(hold))
