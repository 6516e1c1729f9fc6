/* Allocates memory as commands on standard input say. A command is a line with a word and either up
 * to two numbers or a text. The answer is "ok", or "error" and ringprof_last_error(). */
#include "collector/ringprof.h"
#include "tests/workloads/call_filter.h"
#include "tests/workloads/heap/sites.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define COLLECTOR(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

/* Only in the build that has jemalloc linked in, and does not export it. */
extern ringprof_mallctl mallctl __attribute__((weak));

static void **newest; /* each kept block points to the one before */
static _Atomic bool must_stop, is_dumping;

ALLOCATOR(kept_block, malloc(size))
ALLOCATOR(other_block, calloc(1, size))
ALLOCATOR(childs_block, malloc(size))
ALLOCATOR(passing_block, malloc(size))

static void hold(void *(*allocate)(size_t), size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++) {
		void **block = allocate(size);

		CHECK(block);
		memset(block, 1, size);
		*block = newest;
		newest = block;
	}
}

static void churn(size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++)
		free(passing_block(size));
}

/* Frees every other block, so that none of the holes can merge. */
static void make_holes(void)
{
	for (void **block = newest; block && *block; block = *block) {
		void **hole = *block;

		*block = *hole;
		free(hole);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): each of the 2^levels paths is a stack of its own */
static NAMED void branch(size_t levels, size_t padding)
{
	if (padding) {
		branch(levels, padding - 1);
	} else if (levels) {
		branch(levels - 1, 0);
		kept(NULL);
		branch(levels - 1, 0);
	} else {
		hold(kept_block, 1, 16);
	}
	kept(NULL);
}

static void in_child(size_t count, size_t size)
{
	int status;
	pid_t child = fork();

	if (child == 0) {
		hold(childs_block, count, size);
		_exit(0);
	}
	CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void *stir(void *unused)
{
	for (size_t round = 0; !must_stop; round++) {
		void *library = dlopen("libz.so.1", RTLD_NOW);

		churn(20 + round % 17, 1000 + round % 5000);
		if (library)
			dlclose(library);
	}
	return unused;
}

/* Forks while other threads allocate and load libraries, and the collector takes dumps. */
static void storm(size_t forks)
{
	pthread_t threads[2];

	for (size_t i = 0; i < 2; i++)
		CHECK(pthread_create(&threads[i], NULL, stir, NULL) == 0);
	for (size_t i = 0; i < forks; i++)
		in_child(10, 10000);
	must_stop = true;
	for (size_t i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static void forbid(unsigned call)
{
	CHECK(filter_call(call, SECCOMP_RET_KILL_PROCESS, FILTER_ALL_THREADS));
}

/* NOLINTBEGIN(readability-non-const-parameter): mallctl's signature */

static int without_profiling(const char *name, void *old, size_t *old_bytes, void *new,
			     size_t new_bytes)
{
	(void)old_bytes, (void)new, (void)new_bytes;
	if (strcmp(name, "config.prof") != 0)
		return ENOENT;
	*(bool *)old = false;
	return 0;
}

/* A mallctl whose dump never returns, as if another thread held jemalloc's lock for ever. */
static int stuck_in_dump(const char *name, void *old, size_t *old_bytes, void *new,
			 size_t new_bytes)
{
	while (strcmp(name, "prof.dump") == 0)
		pause();
	return mallctl(name, old, old_bytes, new, new_bytes);
}

static int slow_in_dump(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes)
{
	if (strcmp(name, "prof.dump") == 0) {
		is_dumping = true;
		usleep(100000);
	}
	return mallctl(name, old, old_bytes, new, new_bytes);
}

/* NOLINTEND(readability-non-const-parameter) */

static void sandbox_in_dump(void)
{
	CHECK(COLLECTOR(ringprof_jemalloc_register)(slow_in_dump) == 0);
	while (!is_dumping)
		usleep(1000);
	forbid(SYS_pread64);
	usleep(200000);
}

static int run_collector_command(const char *word, const char *text)
{
	if (strcmp(word, "load") == 0)
		return dlopen(text, RTLD_NOW | RTLD_GLOBAL) ? 0 : -1;
	if (strcmp(word, "register") == 0)
		return COLLECTOR(ringprof_jemalloc_register)(strcmp(text, "own") == 0 ? mallctl
							     : strcmp(text, "stuck") == 0
								     ? stuck_in_dump
								     : without_profiling);
	if (strcmp(word, "start") == 0)
		return COLLECTOR(ringprof_start)(NULL);

	int (*call)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, word);
	CHECK(call);
	return call();
}

static int run_command(const char *word, char *text)
{
	char *rest;
	size_t count = strtoul(text, &rest, 10);
	size_t size = strtoul(rest, NULL, 10);

	if (strcmp(word, "keep") == 0)
		hold(kept_block, count, size);
	else if (strcmp(word, "other") == 0)
		hold(other_block, count, size);
	else if (strcmp(word, "churn") == 0)
		churn(count, size);
	else if (strcmp(word, "holes") == 0)
		make_holes();
	else if (strcmp(word, "branch") == 0)
		branch(count, size);
	else if (strcmp(word, "child") == 0)
		in_child(count, size);
	else if (strcmp(word, "storm") == 0)
		storm(count);
	else if (strcmp(word, "plugin") == 0)
		hold((void *(*)(size_t))dlsym(dlopen(text, RTLD_NOW), "plugins_block"), 100, 4096);
	else if (strcmp(word, "sandbox") == 0)
		forbid(SYS_memfd_create);
	else if (strcmp(word, "sandbox_in_dump") == 0)
		sandbox_in_dump();
	else if (strcmp(word, "leave") == 0)
		pthread_exit(NULL);
	else if (strcmp(word, "nothing") != 0)
		return run_collector_command(word, text);
	return 0;
}

static void *read_commands(void *unused)
{
	char line[4096];

	while (fgets(line, sizeof line, stdin)) {
		line[strcspn(line, "\n")] = '\0';

		char *text = line + strcspn(line, " ");
		if (*text)
			*text++ = '\0';
		if (run_command(line, text) == 0)
			puts("ok");
		else
			printf("error %s\n", COLLECTOR(ringprof_last_error)());
		fflush(stdout);
	}
	exit(0);
	return unused;
}

/* With an argument, the main thread exits at once, as some daemons' do. */
int main(int argc, char **argv)
{
	pthread_t thread;

	(void)argv;
	if (argc == 1)
		kept(read_commands(NULL));
	CHECK(pthread_create(&thread, NULL, read_commands, NULL) == 0);
	pthread_exit(NULL);
}
