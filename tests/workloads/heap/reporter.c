/* A program that starts the profiler itself, and has an allocator of its own. It is built with the
 * hooks, without them, and as a plugin. Settings come from the environment. */
#include "tests/workloads/heap/sites.h"

#include <dlfcn.h>
#include <ringprof.h>

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are the point */

/* The blocks need not exist: only their addresses are reported. */
static void *new_address(void)
{
	static uintptr_t last = 0x10000;

	return (void *)(last += 16);
}

#define REPORTER(name)                                                                             \
	static NAMED void *name(size_t size)                                                       \
	{                                                                                          \
		void *block = new_address();                                                       \
                                                                                                   \
		ringprof_heap_alloc(block, size);                                                  \
		return kept(block);                                                                \
	}

REPORTER(from_pool)
REPORTER(small_ones)
REPORTER(large_ones)
ALLOCATOR(chunk, malloc(size))
ALLOCATOR(before_start, malloc(size))
ALLOCATOR(while_running, malloc(size))
ALLOCATOR(while_paused, malloc(size))
ALLOCATOR(while_stopped, malloc(size))
ALLOCATOR(after_restart, malloc(size))

static void start(const char *output)
{
	CHECK(ringprof_start(&(struct ringprof_options){sizeof(struct ringprof_options),
							.output = output}) == 0);
}

static NAMED void *on_malloc(size_t size)
{
	ringprof_heap_mute();
	void *block = kept(malloc(size));
	ringprof_heap_unmute();
	ringprof_heap_alloc(block, size);
	return kept(block);
}

static NAMED void *resize(void *block, void *result, size_t size)
{
	ringprof_heap_realloc_end(ringprof_heap_realloc_begin(block), result, size);
	return kept(result);
}

static void back_to_pool(void *block, size_t size)
{
	(void)size;
	ringprof_heap_free(block);
}

static void back_to_malloc(void *block, size_t size)
{
	back_to_pool(block, size);
	free(block);
}

static NAMED void carve(void *block, size_t size)
{
	ringprof_heap_alloc(block, size);
	KEEP_FRAME();
}

static void custom(char **arguments)
{
	static const struct site sites[] = {SITE(from_pool, back_to_pool, 8),
					    SITE(on_malloc, back_to_malloc, 8)};

	ringprof_heap_free(from_pool(1));
	start("heap.pb.gz");
	CHECK(ringprof_tag_set("phase", "sites") == 0);
	run_sites(sites, COUNT_OF(sites), arguments);
	CHECK(ringprof_tag_unset("phase") == 0);

	void *moved = resize(small_ones(10), new_address(), 20);
	resize(resize(moved, moved, 30), NULL, 1000);

	void *pool = chunk(4096);
	carve(pool, 64);
	ringprof_heap_free(pool);
	carve(pool, 32);
	ringprof_heap_alloc(NULL, 100);
	ringprof_heap_free(NULL);
	ringprof_heap_free(new_address());
	CHECK(ringprof_stop() == 0);
}

static void restarted(char **arguments)
{
	(void)arguments;
	void *blocks[5];
	void *unsampled = before_start(100);

	start("first.pb.gz");
	for (size_t i = 0; i < COUNT_OF(blocks); i++)
		blocks[i] = while_running(1000);
	free(unsampled);
	CHECK(ringprof_pause() == 0);
	while_paused(100);
	free(blocks[0]);
	CHECK(ringprof_resume() == 0);
	while_running(1000);
	CHECK(ringprof_flush() == 0 && ringprof_stop() == 0);

	while_stopped(100);
	free(blocks[1]);
	start("heap.pb.gz");
	free(blocks[2]);
	after_restart(100);
	CHECK(ringprof_stop() == 0);
}

static void *toggle(void *paused)
{
	CHECK((paused ? ringprof_pause() : ringprof_resume()) == 0);
	return NULL;
}

/* often_paused ROUNDS: each round allocates 5 MB while another thread has paused the profiler, and
 * 1000 bytes after it has resumed. */
static void often_paused(char **arguments)
{
	start("heap.pb.gz");
	for (unsigned long round = strtoul(arguments[0], NULL, 10); round > 0; round--) {
		join_thread(start_thread(toggle, &round));
		for (int i = 0; i < 5000; i++)
			large_ones(1000);
		join_thread(start_thread(toggle, NULL));
		small_ones(1000);
	}
	CHECK(ringprof_stop() == 0);
}

/* flood ROUNDS: each round allocates 16 small blocks and a large one. Odd rounds free them. */
static void flood(char **arguments)
{
	start("heap.pb.gz");
	for (unsigned long round = strtoul(arguments[0], NULL, 10); round > 0; round--) {
		for (int i = 0; i <= 16; i++) {
			void *block = i ? small_ones(1000) : large_ones(48000);

			if (round % 2)
				ringprof_heap_free(block);
		}
	}
	CHECK(ringprof_stop() == 0);
}

/* many_sites COUNT [free]: allocates COUNT blocks, each with its own tag and so its own site. With
 * a second argument it then frees them. */
static void many_sites(char **arguments)
{
	unsigned long count = strtoul(arguments[0], NULL, 10);
	char *first = NULL;
	char value[200];

	start("heap.pb.gz");
	for (unsigned long i = 0; i < count; i++) {
		snprintf(value, sizeof value, "%0*lu", (int)(10 + i % 150), i);
		CHECK(ringprof_tag_set("request", value) == 0);
		char *block = small_ones(100);
		first = first ? first : block;
	}
	for (unsigned long i = 0; arguments[1] && i < count; i++)
		ringprof_heap_free(first + 16 * i);
	large_ones(5000000);
	CHECK(ringprof_stop() == 0);
}

/* only_malloc [LIBRARY]: loads LIBRARY if it is given, then allocates by malloc alone. */
static void only_malloc(char **arguments)
{
	CHECK(!arguments[0] || dlopen(arguments[0], RTLD_NOW | RTLD_GLOBAL));
	start("heap.pb.gz");
	while_running(1000);
	CHECK(ringprof_stop() == 0);
}

static void *(*operator_new)(size_t size);
static void (*sized_delete)(void *block, size_t size);

ALLOCATOR(by_new, operator_new(size))

/* Calls the hooks' operator new and delete in a process that has no C++ library. */
static void without_runtime(char **arguments)
{
	operator_new = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znwm");
	sized_delete = (void (*)(void *, size_t))dlsym(RTLD_DEFAULT, "_ZdlPvm");
	CHECK(operator_new && sized_delete && !dlsym(RTLD_DEFAULT, "__cxa_throw"));
	start("heap.pb.gz");
	run_sites(&(struct site)SITE(by_new, sized_delete, 8), 1, arguments);
	CHECK(ringprof_stop() == 0);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

SCENARIO_MAIN(SCENARIO(custom), SCENARIO(restarted), SCENARIO(often_paused), SCENARIO(flood),
	      SCENARIO(many_sites), SCENARIO(only_malloc), SCENARIO(without_runtime))
