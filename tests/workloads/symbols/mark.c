#include "tests/workloads/symbols/mark.h"

#include <link.h>
#include <stdint.h>
#include <stdio.h>

volatile int progress;

static int note_program_bias(struct dl_phdr_info *module, size_t size, void *bias)
{
	(void)size;
	*(uintptr_t *)bias = module->dlpi_addr;
	return 1;
}

__attribute__((noinline)) void mark(const char *label)
{
	uintptr_t bias = 0;

	dl_iterate_phdr(note_program_bias, &bias);
	printf("%s %#lx\n", label, (uintptr_t)__builtin_return_address(0) - bias - 1);
}
