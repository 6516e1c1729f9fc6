/* A library that the program links, so its constructor runs before any preloaded library's. */
#include "tests/workloads/heap/sites.h"

void *early_block;

ALLOCATOR(before_main, malloc(size))

__attribute__((constructor)) static void construct(void)
{
	early_block = before_main(4321);
}
