/* Inlined calls across files, a cold part, a clone, and assembly with and without a size. */
#include "tests/workloads/symbols/inlined.h"

static inline __attribute__((always_inline)) void middle(void)
{
	progress++;
	innermost();
}

__attribute__((noinline)) static void outermost(void)
{
	middle();
	progress++;
}

__attribute__((cold, noinline)) static void complain(void)
{
	progress++;
}

__attribute__((noinline)) static void partly_cold(int argc)
{
	if (argc == 1) {
		complain();
		mark("cold");
	}
	progress++;
}

__attribute__((noinline)) static void cloned(const char *label, int unused)
{
	(void)unused;
	mark(label);
	progress++;
}

__asm__(".pushsection .text\n"
	".p2align 4\n"
	".type sized, %function\n"
	"sized: .fill 8\n"
	".size sized, 8\n"
	".fill 8\n"
	"unwindable: .cfi_startproc\n"
	".fill 8\n"
	".cfi_endproc\n"
	".fill 8\n"
	"bare_label: .fill 16\n"
	".popsection");

int main(int argc, char **argv)
{
	(void)argv;
	outermost();
	partly_cold(argc);
	cloned("clone", argc);
	return 0;
}
