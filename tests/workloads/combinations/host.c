/* c-host [SETTING=VALUE]...: works in one function for each profile type, until ./stop exists. */
#include "tests/workloads/combinations/start.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCK_BYTES (1 << 20)

/* Storing to these also keeps the compiler from making tail calls, which would hide frames. */
static void *volatile kept, *volatile churned;
static volatile unsigned long sink;

static __attribute__((noinline)) void keep_memory(void)
{
	kept = malloc((size_t)16 * BLOCK_BYTES);
}

static __attribute__((noinline)) void churn_memory(void)
{
	churned = malloc(BLOCK_BYTES);
	free(churned);
	churned = NULL;
}

static __attribute__((noinline)) void burn_cpu(void)
{
	for (unsigned long i = 0; i < 10000000; i++)
		sink += i;
}

static __attribute__((noinline)) void take_nap(void)
{
	sink = (unsigned long)usleep(20000);
}

int main(int argc, char **argv)
{
	(void)argc;
	if (!start_profiler(argv))
		return EXIT_FAILURE;
	keep_memory();
	puts("ready");
	fflush(stdout);
	while (access("stop", F_OK) < 0) {
		begin_request();
		churn_memory();
		burn_cpu();
		take_nap();
		end_request();
	}
	return EXIT_SUCCESS;
}
