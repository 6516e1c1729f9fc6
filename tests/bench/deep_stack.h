/* A stack of 32 frames, each a different function with a different frame, as in a real program. */
#ifndef TESTS_BENCH_DEEP_STACK_H
#define TESTS_BENCH_DEEP_STACK_H

#include "tests/workloads/hosts/scenario.h"

#define LEVEL(number, callee)                                                                      \
	static NAMED void level_##number(void (*leaf)(void))                                       \
	{                                                                                          \
		char frame[16 * (1 + (number) % 7)];                                               \
		__asm__ volatile("" : : "r"(frame) : "memory");                                    \
		callee;                                                                            \
		KEEP_FRAME();                                                                      \
	}
#define LEVELS(tens, below)                                                                        \
	LEVEL(tens##1, below)                                                                      \
	LEVEL(tens##2, level_##tens##1(leaf))                                                      \
	LEVEL(tens##3, level_##tens##2(leaf))                                                      \
	LEVEL(tens##4, level_##tens##3(leaf))                                                      \
	LEVEL(tens##5, level_##tens##4(leaf))                                                      \
	LEVEL(tens##6, level_##tens##5(leaf))                                                      \
	LEVEL(tens##7, level_##tens##6(leaf))                                                      \
	LEVEL(tens##8, level_##tens##7(leaf))                                                      \
	LEVEL(tens##9, level_##tens##8(leaf))

LEVELS(1, leaf())
LEVELS(2, level_19(leaf))
LEVELS(3, level_29(leaf))

/* Called from main: 27 levels, the leaf, main, and libc's three. */
#define CALL_AT_DEPTH_32(leaf) level_39(leaf)

#endif
