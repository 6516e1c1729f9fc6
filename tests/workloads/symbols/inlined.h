#ifndef TESTS_WORKLOADS_SYMBOLS_INLINED_H
#define TESTS_WORKLOADS_SYMBOLS_INLINED_H

#include "tests/workloads/symbols/mark.h"

static inline __attribute__((always_inline)) void innermost(void)
{
	mark("chain");
	progress++;
}

#endif
