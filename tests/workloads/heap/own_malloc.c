/* A program that defines malloc itself, ahead of any hook. It gets memory from the next malloc,
 * under a lock, and adds a header, so its blocks must never be passed to that allocator. */
#include "tests/workloads/heap/sites.h"

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default"), noinline))
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

struct header {
	size_t size;
	size_t zero; /* where glibc looks for a block's size */
};

extern void *early_block;
void free_sized(void *block, size_t size) __attribute__((weak));
void free_aligned_sized(void *block, size_t alignment, size_t size) __attribute__((weak));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile size_t live_blocks;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

EXPORTED void *calloc(size_t count, size_t size)
{
	static void *(*next)(size_t, size_t);
	static volatile int is_finding;

	if (!next && !is_finding++) /* older glibc's dlsym calls calloc, and accepts NULL */
		next = NEXT(calloc);
	if (!next)
		return NULL;

	pthread_mutex_lock(&lock);
	struct header *header = next(1, sizeof *header + count * size);
	live_blocks++;
	pthread_mutex_unlock(&lock);
	header->size = count * size;
	return header + 1;
}

EXPORTED void *malloc(size_t size)
{
	return calloc(1, size);
}

EXPORTED void free(void *block)
{
	pthread_mutex_lock(&lock);
	live_blocks -= block != NULL;
	pthread_mutex_unlock(&lock);
}

EXPORTED void *realloc(void *block, size_t size)
{
	size_t old_size = block ? ((struct header *)block)[-1].size : 0;
	void *moved = malloc(size);

	if (block)
		memcpy(moved, block, old_size < size ? old_size : size);
	free(block);
	return moved;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* libc implements the calls below with the functions above. */
int main(void)
{
	size_t before = live_blocks;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): unknown() hides where the block goes */
	char *text = reallocarray(unknown(strdup("kept")), 100, 100);

	CHECK(early_block && text && strcmp(text, "kept") == 0 && live_blocks == before + 1);
	free(text);
	if (free_sized)
		free_sized(kept(malloc(64)), 64);
	if (free_aligned_sized)
		free_aligned_sized(kept(malloc(64)), 16, 64);
	CHECK(live_blocks == before);
	puts("done");
	return 0;
}
