/* A library of the program's: it is constructed before any that is preloaded. */
#include "tests/workloads/heap/sites.h"

void *early_block;

ALLOCATOR(before_main, malloc(size))

__attribute__((constructor)) static void construct(void)
{
	early_block = before_main(4321);
}
