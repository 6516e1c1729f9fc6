/* Allocation sites that count what they allocate, and print the totals for the test. */
#ifndef TESTS_WORKLOADS_HEAP_SITES_H
#define TESTS_WORKLOADS_HEAP_SITES_H

#include "tests/workloads/hosts/scenario.h"

/* Keeps the compiler from dropping the allocation or making it a tail call. */
static inline __attribute__((always_inline)) void *kept(void *block)
{
	__asm__ volatile("" : : "r"(block) : "memory");
	return block;
}

/* Hides a pointer's value from the compiler. */
static inline void *unknown(void *block)
{
	__asm__ volatile("" : "+r"(block));
	return block;
}

#define ALLOCATOR(name, call)                                                                      \
	static NAMED void *name(size_t size)                                                       \
	{                                                                                          \
		return kept(call);                                                                 \
	}

struct site {
	const char *name;
	void *(*allocate)(size_t size);
	void (*release)(void *block, size_t size);
	size_t alignment;
};

#define SITE(allocate, release, alignment)                                                         \
	{                                                                                          \
#allocate, allocate, release, alignment                                            \
	}

/* The arguments are ROUNDS and UNIT. Each site allocates ROUNDS blocks of 1 to 7 UNITs, keeps every
 * third, and prints "site NAME objects bytes live_objects live_bytes". */
static inline void run_sites(const struct site *sites, size_t count, char **arguments)
{
	size_t rounds = strtoul(arguments[0], NULL, 10);
	size_t unit = strtoul(arguments[1], NULL, 10);

	for (const struct site *site = sites; site < sites + count; site++) {
		size_t bytes = 0;
		size_t live_bytes = 0;

		for (size_t i = 0; i < rounds; i++) {
			size_t size = unit * (1 + i % 7);
			void *block = site->allocate(size);

			CHECK(block && (uintptr_t)block % site->alignment == 0);
			bytes += size;
			if (i % 3)
				site->release(block, size);
			else
				live_bytes += size;
		}
		printf("site %s %zu %zu %zu %zu\n", site->name, rounds, bytes, (rounds + 2) / 3,
		       live_bytes);
	}
}

#endif
