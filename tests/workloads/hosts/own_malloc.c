/* An allocator that, like Chromium's, is locked across fork by handlers registered after ours. */
#include "tests/workloads/hosts/scenario.h"

#include <stdatomic.h>

static _Alignas(16) char arena[1 << 20];
static size_t used;
static atomic_flag lock = ATOMIC_FLAG_INIT;

static void take_lock(void)
{
	while (atomic_flag_test_and_set(&lock))
		usleep(1000);
}

static void release_lock(void)
{
	atomic_flag_clear(&lock);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

/* Memory is never reused, so every block is already zeroed. */
void *calloc(size_t count, size_t size)
{
	take_lock();
	char *block = arena + used;
	used += (count * size + 16) & -16UL;
	CHECK(used <= sizeof arena);
	release_lock();
	return block;
}

void *malloc(size_t size)
{
	return calloc(1, size);
}

void *realloc(void *old, size_t size)
{
	void *block = calloc(1, size);

	return old ? memmove(block, old, size) : block;
}

void free(void *block)
{
	(void)block;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* forks fork|daemon: forks after a line of input. The child reports that it runs. */
static void forks(char **arguments)
{
	CHECK(pthread_atfork(take_lock, release_lock, release_lock) == 0);
	CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && getchar() == '\n');
	if (strcmp(arguments[0], "daemon") == 0)
		CHECK(daemon(1, 1) == 0);
	else if (fork() != 0)
		_exit(wait(NULL) < 0);
	report("child", 1);
}

SCENARIO_MAIN(SCENARIO(forks))
