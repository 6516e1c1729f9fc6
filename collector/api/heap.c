/* The heap sampler's entry points: the public calls for custom allocators, and the private ones for
 * libringprof-heap.so. */
#include "collector/control/heap.h"
#include "collector/control/launch.h"
#include "collector/heap/sampler.h"
#include "collector/heap/shared.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Our own frames are left out of stacks, so it does not matter which of our functions calls
 * this. */
static __attribute__((noinline)) void report_if_due(const void *block, size_t size)
{
	uint32_t interval = heap_sampler_due(size);

	if (interval)
		heap_sampler_record(block, size, interval, LIVE_CUSTOM, &REGISTERS_OF_CALLER());
}

void ringprof_heap_alloc(const void *block, size_t size)
{
	if (!heap_ignores(size))
		report_if_due(block, size);
}

void ringprof_heap_free(const void *block)
{
	if (heap_may_be_sampled(block))
		live_remove(block, LIVE_CUSTOM);
}

uint64_t ringprof_heap_realloc_begin(const void *block)
{
	return heap_may_be_sampled(block) ? live_move_begin(block, LIVE_CUSTOM) : 0;
}

void ringprof_heap_realloc_end(uint64_t ticket, const void *result, size_t size)
{
	if (ticket)
		live_move_end(ticket, result);
	ringprof_heap_alloc(result, size);
}

void ringprof_private_heap_hooks_loaded(void)
{
	int saved_errno = errno;

	launch_once();
	heap_note_hooks_loaded();
	errno = saved_errno;
}

/* Whether it is safe to launch the collector inside a malloc called from `caller`. libc and the
 * loader allocate before they are ready, and while they hold locks that a launch needs. So may a
 * malloc of the program's own that wraps our hooks. */
static bool may_launch_under(const void *caller)
{
	static const char *const prefixes[] = {"ld-",    "ld.",        "libc.",      "libc-",
					       "libdl.", "libpthread", "libringprof"};
	Dl_info module;
	Dl_info allocator;

	if (!environ || !dladdr(caller, &module) || !module.dli_fname ||
	    (dladdr((void *)malloc, &allocator) && allocator.dli_fbase == module.dli_fbase))
		return false;

	const char *slash = strrchr(module.dli_fname, '/');
	const char *name = slash ? slash + 1 : module.dli_fname;
	for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return false;
	return true;
}

/* The constructors of the program's libraries run before that of a preloaded library, and may
 * allocate a lot. So the first allocation launches the collector. */
static __attribute__((noinline)) void launch_early(const void *caller)
{
	int saved_errno = errno;

	ringprof_heap_mute();
	if (may_launch_under(caller))
		launch_once();
	ringprof_heap_unmute();
	heap_drop_countdown();
	errno = saved_errno;
}

uint32_t ringprof_private_heap_due(size_t size, const void *caller)
{
	if (atomic_load_explicit(&ringprof_private_heap_interval, memory_order_relaxed) ==
		    HEAP_UNDECIDED &&
	    !ringprof_private_heap_thread.muted)
		launch_early(caller);
	return heap_sampler_due(size);
}

void ringprof_private_heap_record(const void *block, size_t size, uint32_t interval)
{
	heap_sampler_record(block, size, interval, LIVE_MALLOC, &REGISTERS_OF_CALLER());
}

void ringprof_private_heap_forget(const void *block)
{
	live_remove(block, LIVE_MALLOC);
}

uint64_t ringprof_private_heap_move_begin(const void *block)
{
	return live_move_begin(block, LIVE_MALLOC);
}

void ringprof_private_heap_move_end(uint64_t ticket, bool is_gone)
{
	live_move_end(ticket, is_gone);
}
