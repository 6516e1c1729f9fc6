// Every form of new and delete. Also built as a plugin, whose main a C program calls.
#include "tests/workloads/heap/sites.h"

#include <cstdint>
#include <new>

static const std::align_val_t wide{64};
static volatile size_t too_much = PTRDIFF_MAX / 2;

#define RELEASER(name, call)                                                                       \
	static void name(void *block, size_t size)                                                 \
	{                                                                                          \
		(void)size;                                                                        \
		call;                                                                              \
	}

// C linkage keeps the names in the profile unmangled.
extern "C" {
ALLOCATOR(by_new, operator new(size))
ALLOCATOR(by_new_again, operator new(size))
ALLOCATOR(by_array, operator new[](size))
ALLOCATOR(by_array_again, operator new[](size))
ALLOCATOR(by_nothrow, operator new(size, std::nothrow))
ALLOCATOR(by_nothrow_array, operator new[](size, std::nothrow))
ALLOCATOR(by_aligned, operator new(size, wide))
ALLOCATOR(by_aligned_again, operator new(size, wide))
ALLOCATOR(by_aligned_array, operator new[](size, wide))
ALLOCATOR(by_aligned_array_again, operator new[](size, wide))
ALLOCATOR(by_aligned_nothrow, operator new(size, wide, std::nothrow))
ALLOCATOR(by_aligned_nothrow_array, operator new[](size, wide, std::nothrow))
ALLOCATOR(after_failures, operator new(size))
}

RELEASER(plain, operator delete(block))
RELEASER(sized, operator delete(block, size))
RELEASER(array, operator delete[](block))
RELEASER(sized_array, operator delete[](block, size))
RELEASER(quiet, operator delete(block, std::nothrow))
RELEASER(quiet_array, operator delete[](block, std::nothrow))
RELEASER(aligned, operator delete(block, wide))
RELEASER(sized_aligned, operator delete(block, size, wide))
RELEASER(aligned_array, operator delete[](block, wide))
RELEASER(sized_aligned_array, operator delete[](block, size, wide))
RELEASER(quiet_aligned, operator delete(block, wide, std::nothrow))
RELEASER(quiet_aligned_array, operator delete[](block, wide, std::nothrow))

static void known(char **arguments)
{
	static const struct site sites[] = {
		SITE(by_nothrow_array, quiet_array, 8),
		SITE(by_new, plain, 8),
		SITE(by_new_again, sized, 8),
		SITE(by_array, array, 8),
		SITE(by_array_again, sized_array, 8),
		SITE(by_nothrow, quiet, 8),
		SITE(by_aligned, aligned, 64),
		SITE(by_aligned_again, sized_aligned, 64),
		SITE(by_aligned_array, aligned_array, 64),
		SITE(by_aligned_array_again, sized_aligned_array, 64),
		SITE(by_aligned_nothrow, quiet_aligned, 64),
		SITE(by_aligned_nothrow_array, quiet_aligned_array, 64),
	};

	run_sites(sites, COUNT_OF(sites), arguments);
}

static unsigned handler_calls;

static void give_up_at_third_call()
{
	if (++handler_calls % 3 == 0)
		std::set_new_handler(nullptr);
}

// Prints what happened, for comparison with a run without the profiler.
static void failures(char **)
{
	void *(*const throwing[])(size_t) = {by_new, by_array, by_aligned, by_aligned_array};
	void *(*const silent[])(size_t) = {by_nothrow, by_nothrow_array, by_aligned_nothrow};
	unsigned caught = 0;
	unsigned nulls = 0;

	// An operator's first call takes another path than later ones.
	for (int round = 0; round < 2; round++) {
		for (auto allocate : throwing) {
			std::set_new_handler(give_up_at_third_call);
			try {
				allocate(too_much);
			} catch (const std::bad_alloc &) {
				caught++;
			}
			allocate(64);
		}
		for (auto allocate : silent) {
			std::set_new_handler(give_up_at_third_call);
			nulls += !allocate(too_much);
			allocate(64);
		}
	}
	after_failures(777);
	printf("outcome caught %u, null %u, handled %u\n", caught, nulls, handler_calls);
}

SCENARIO_MAIN(SCENARIO(known), SCENARIO(failures))
