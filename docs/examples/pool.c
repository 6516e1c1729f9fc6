/* Reports a custom allocator's blocks to the heap profile. Writes pool.folded, and one more file
 * for each further sample type. */
#include <ringprof.h>
#include <stdio.h>
#include <stdlib.h>

#define POOL_BYTES (64 << 20)

static char *pool;
static size_t used_bytes;

static __attribute__((noinline)) void *pool_take(size_t size)
{
	void *block = pool + used_bytes;

	used_bytes += size;
	ringprof_heap_alloc(block, size);
	return block;
}

int main(void)
{
	const char *settings[] = {"profile=heap", NULL};
	struct ringprof_options options = {
		.size = sizeof options, .output = "pool.folded", .settings = settings};

	if (ringprof_start(&options) < 0) {
		fprintf(stderr, "not profiling: %s\n", ringprof_last_error());
		return 1;
	}
	/* Leave the pool itself out of the profile, or its blocks would count twice. */
	ringprof_heap_mute();
	pool = malloc(POOL_BYTES);
	ringprof_heap_unmute();

	for (int i = 0; pool && i < POOL_BYTES / 1024; i++) {
		void *block = pool_take(1024);

		if (i % 2)
			ringprof_heap_free(block);
	}
	return ringprof_stop() < 0;
}
