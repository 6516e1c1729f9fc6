/* A library that allocates, and is loaded late. */
#include "tests/workloads/heap/sites.h"

__attribute__((visibility("default"))) void *plugins_block(size_t size);

void *plugins_block(size_t size)
{
	return kept(malloc(size)); /* NOLINT(clang-analyzer-unix.Malloc): the caller keeps it */
}
