/*
 * Defines work_without_gvl, which allocates and computes for half a millisecond while other threads
 * run Ruby. Zlib would do, but before Ruby 3.4 it touches objects meanwhile, and so crashes if
 * another thread compacts the heap.
 */
#include "shm/base/clock.h"

#include <stdlib.h>

void rb_define_global_function(const char *name, uintptr_t (*method)(uintptr_t), int arguments);
void *rb_thread_call_without_gvl(void *(*function)(void *), void *argument, void (*unblock)(void *),
				 void *unblock_argument);

static void *allocate_and_spin(void *unused)
{
	uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + NS_PER_MS / 2;
	void *volatile block = malloc(256 << 10);

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		for (volatile int i = 0; i < 10000; i++)
			continue;
	free(block);
	return unused;
}

static uintptr_t work_without_gvl(uintptr_t self)
{
	rb_thread_call_without_gvl(allocate_and_spin, NULL, NULL, NULL);
	return self;
}

void Init_without_gvl(void);
void Init_without_gvl(void)
{
	rb_define_global_function("work_without_gvl", work_without_gvl, 0);
}
