/* heap_host loop THREADS PAIRS: the CPU time of one malloc and free of a small block.
 *
 * heap_host turns THREADS PAIRS: the same, alternating with as many calls straight to glibc.
 *
 * heap_host hold: the resident memory with 1 GiB live, each block from another stack, after enough
 * allocations to make the sampler throttle. */
#include "tests/workloads/heap/sites.h"

#include <stdbool.h>

#define SLOTS 64
#define SLICE_PAIRS (1024UL * SLOTS)
#define MAX_THREADS 16
#define BLOCK_BYTES 4096
#define HELD_BYTES (1UL << 30)
#define STACK_DEPTH 28

/* glibc's own entry points, which our hooks do not interpose. */
void *direct_malloc(size_t size) __asm__("__libc_malloc");
void direct_free(void *block) __asm__("__libc_free");

struct times {
	uint64_t usual_ns;
	uint64_t direct_ns;
};

static unsigned long slices;
static bool has_direct_slices;

/* Blocks of 16 to 256 bytes, each of which lives for SLOTS iterations. Returns the CPU time. */
#define DEFINE_SLICE(name, allocate, release)                                                      \
	static __attribute__((noinline, aligned(64))) uint64_t name(void **blocks)                 \
	{                                                                                          \
		uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);                             \
                                                                                                   \
		for (unsigned long i = 0; i < SLICE_PAIRS; i++) {                                  \
			(release)(blocks[i % SLOTS]);                                              \
			blocks[i % SLOTS] = kept((allocate)(16 + i * 16 % 256));                   \
		}                                                                                  \
		return clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;                               \
	}

DEFINE_SLICE(usual_slice, malloc, free)
DEFINE_SLICE(direct_slice, direct_malloc, direct_free)

static void *run_loop(void *argument)
{
	struct times *times = argument;
	void *blocks[SLOTS] = {0}, *direct_blocks[SLOTS] = {0};

	for (unsigned long i = 0; i < slices; i++) {
		times->usual_ns += usual_slice(blocks);
		if (has_direct_slices)
			times->direct_ns += direct_slice(direct_blocks);
	}
	for (size_t i = 0; i < SLOTS; i++) {
		free(blocks[i]);
		direct_free(direct_blocks[i]);
	}
	return NULL;
}

static void loop(char **arguments)
{
	size_t count = strtoul(arguments[0], NULL, 10);
	pthread_t threads[MAX_THREADS];
	struct times times[MAX_THREADS] = {0};

	slices = strtoul(arguments[1], NULL, 10) / SLICE_PAIRS;
	CHECK(count > 0 && count <= MAX_THREADS && slices > 0);
	for (size_t i = 1; i < count; i++)
		threads[i] = start_thread(run_loop, &times[i]);
	run_loop(&times[0]);
	for (size_t i = 1; i < count; i++) {
		join_thread(threads[i]);
		times[0].usual_ns += times[i].usual_ns;
		times[0].direct_ns += times[i].direct_ns;
	}

	double pairs = (double)(count * slices * SLICE_PAIRS);
	printf("pair_ns %f\ndirect_ns %f\n", (double)times[0].usual_ns / pairs,
	       (double)times[0].direct_ns / pairs);
}

static void turns(char **arguments)
{
	has_direct_slices = true;
	loop(arguments);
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

SCENARIO_MAIN(SCENARIO(loop), SCENARIO(turns), SCENARIO(hold))
