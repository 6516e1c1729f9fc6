/* The public calls for custom allocators. No sampler listens yet. */
#include "collector/ringprof.h"

void ringprof_heap_alloc(const void *block, size_t size)
{
	(void)block;
	(void)size;
}

void ringprof_heap_free(const void *block)
{
	(void)block;
}

uint64_t ringprof_heap_realloc_begin(const void *block)
{
	(void)block;
	return 0;
}

void ringprof_heap_realloc_end(uint64_t ticket, const void *result, size_t size)
{
	(void)ticket;
	(void)result;
	(void)size;
}

void ringprof_heap_mute(void)
{
}

void ringprof_heap_unmute(void)
{
}
