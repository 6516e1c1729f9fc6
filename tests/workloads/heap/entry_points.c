/* Calls every entry point of a C allocator. */
#include "tests/workloads/heap/sites.h"

#include <dlfcn.h>
#include <fenv.h>
#include <malloc.h>
#include <stdint.h>

/* Volatile, since the compiler would warn of a constant size this large. */
static volatile size_t too_much = PTRDIFF_MAX / 2;

ALLOCATOR(by_malloc, malloc(size))
ALLOCATOR(by_calloc, calloc(size / 4, 4))
ALLOCATOR(by_realloc_of_null, realloc(unknown(NULL), size))
ALLOCATOR(first_size, malloc(size))
ALLOCATOR(by_growing, realloc(first_size(size / 4), size))
ALLOCATOR(by_shrinking, realloc(first_size(size + 8), size))
ALLOCATOR(by_reallocarray, reallocarray(first_size(8), size / 4, 4))
ALLOCATOR(by_aligned_alloc, aligned_alloc(64, size))
ALLOCATOR(by_memalign, memalign(64, size))
ALLOCATOR(by_valloc, valloc(size))

static NAMED void *by_posix_memalign(size_t size)
{
	void *block = NULL;

	CHECK(posix_memalign(&block, 64, size) == 0);
	return block;
}

static void by_free(void *block, size_t size)
{
	(void)size;
	free(block);
}

static void known(char **arguments)
{
	static const struct site sites[] = {
		SITE(by_malloc, by_free, 8),          SITE(by_calloc, by_free, 8),
		SITE(by_realloc_of_null, by_free, 8), SITE(by_growing, by_free, 8),
		SITE(by_shrinking, by_free, 8),       SITE(by_reallocarray, by_free, 8),
		SITE(by_aligned_alloc, by_free, 64),  SITE(by_memalign, by_free, 64),
		SITE(by_valloc, by_free, 4096),       SITE(by_posix_memalign, by_free, 64),
	};

	run_sites(sites, COUNT_OF(sites), arguments);
}

ALLOCATOR(by_pvalloc, ((void *(*)(size_t))dlsym(RTLD_DEFAULT, "pvalloc"))(size))

static void by_free_sized(void *block, size_t size)
{
	((void (*)(void *, size_t))dlsym(RTLD_DEFAULT, "free_sized"))(block, size);
}

static void by_free_aligned_sized(void *block, size_t size)
{
	((void (*)(void *, size_t, size_t))dlsym(RTLD_DEFAULT, "free_aligned_sized"))(block, 64,
										      size);
}

/* Calls that not every allocator has. */
static void rare(char **arguments)
{
	static const struct site sites[] = {
		SITE(by_pvalloc, by_free, 4096),
		SITE(by_malloc, by_free_sized, 8),
		SITE(by_aligned_alloc, by_free_aligned_sized, 64),
	};

	run_sites(sites, COUNT_OF(sites), arguments);
}

ALLOCATOR(survivor, malloc(size))
ALLOCATOR(empty_block, malloc(size))
ALLOCATOR(resized_to_nothing, malloc(size))
ALLOCATOR(freed_after_failure, malloc(size))

static NAMED void fail_to_allocate(void *block)
{
	void *aligned = NULL;

	CHECK(!kept(realloc(unknown(block), too_much)));
	errno = 0;
	CHECK(!kept(reallocarray(unknown(block), too_much, 64)) && errno == ENOMEM);
	CHECK(!kept(malloc(too_much)) && !kept(calloc(too_much, 64)));
	CHECK(posix_memalign(&aligned, 3, 100) == EINVAL);
}

/* NOLINTBEGIN(clang-analyzer-*): the leaks and the empty blocks are the point */
static void edges(char **arguments)
{
	(void)arguments;
	void *block = freed_after_failure(300);

	fail_to_allocate(survivor(1000));
	fail_to_allocate(block);
	free(block);
	free(realloc(resized_to_nothing(200), 0));
	CHECK(empty_block(0));
	free(unknown(NULL));

	/* The hooks must leave dlerror(), errno and the floating-point flags as they were. */
	CHECK(!dlerror() && feclearexcept(FE_ALL_EXCEPT) == 0);
	errno = EDOM;
	for (int i = 0; i < 1000; i++)
		free(by_malloc(3000));
	CHECK(errno == EDOM && !fetestexcept(FE_ALL_EXCEPT));
}
/* NOLINTEND(clang-analyzer-*) */

/* served_by FUNCTION: checks that the allocator with this usable-size function served malloc. */
static void served_by(char **arguments)
{
	size_t (*usable_size)(void *) = (size_t(*)(void *))dlsym(RTLD_DEFAULT, arguments[0]);
	void *block = by_malloc(100000);

	CHECK(usable_size && usable_size(block) >= 100000);
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
	CHECK(mallinfo2().arena == 0);
#endif
	free(block);
}

SCENARIO_MAIN(SCENARIO(known), SCENARIO(rare), SCENARIO(edges), SCENARIO(served_by))
