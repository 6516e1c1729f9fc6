/*
 * Blocks in frames of many shapes, and compares the stack that is recovered from only the stack
 * pointer and program counter with the one unwound from all registers. The "blocking" call is a
 * tgkill, whose handler sees just what /proc would show. Prints "shape outcome" lines.
 */
#include "tests/workloads/hosts/scenario.h"

#include <alloca.h>
#include <signal.h>
#include <sys/syscall.h>

/* Both in frames_checker.c. */
void checker_prepare(void);
const char *checker_take_outcome(void);

static volatile size_t varying_bytes = 3000;
static long process_id;
static long thread_id;

#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
/* libc's syscall() has no frame, and saves no register. */
#define BLOCK_IF(blocks)                                                                           \
	do {                                                                                       \
		if (blocks)                                                                        \
			syscall(SYS_tgkill, process_id, thread_id, SIGUSR1);                       \
		KEEP_FRAME();                                                                      \
	} while (0)

static NAMED void plain(int blocks)
{
	BLOCK_IF(blocks);
}

static NAMED void buffer(int blocks)
{
	char bytes[3000];

	USE(bytes);
	BLOCK_IF(blocks);
}

/* Optimized, its prologue comes well after its start. */
static NAMED void late_prologue(int blocks)
{
	if (varying_bytes * 54321 % 1000003 == 1 || varying_bytes * 12345 % 1000033 == 1)
		return;
	char few[100];
	USE(few);
	BLOCK_IF(blocks);
}

static NAMED void huge_buffer(int blocks)
{
	char bytes[300000];

	USE(bytes);
	BLOCK_IF(blocks);
}

static NAMED void varying(int blocks)
{
	USE(alloca(varying_bytes));
	BLOCK_IF(blocks);
}

static NAMED void aligned(int blocks)
{
	_Alignas(64) char bytes[256];

	USE(bytes);
	BLOCK_IF(blocks);
}

static NAMED void pushed_arguments(int blocks)
{
	if (blocks)
		syscall(SYS_tgkill, process_id, thread_id, SIGUSR1, 4L, 5L, 6L, 7L, 8L, 9L, 10L);
	KEEP_FRAME();
}

/* NOLINTNEXTLINE(misc-no-recursion): that is the shape */
static NAMED void recurse(int blocks, int depth)
{
	USE(alloca(varying_bytes / 16));
	if (depth > 0)
		recurse(blocks, depth - 1);
	else
		BLOCK_IF(blocks);
	KEEP_FRAME();
}

static NAMED void recursive(int blocks)
{
	recurse(blocks, 5);
	KEEP_FRAME();
}

static NAMED void tail_call(int blocks)
{
	varying(blocks);
}

typedef void shape_function(int blocks);

/* Leaves stale chains of frames that end in `shape` on the stack, where its buffers will be. */
/* NOLINTNEXTLINE(misc-no-recursion): to leave them at many depths */
static NAMED void litter_by_pointer(shape_function *volatile shape, int depth)
{
	char padding[200];

	USE(padding);
	if (depth > 0)
		litter_by_pointer(shape, depth - 1);
	else
		shape(0);
	KEEP_FRAME();
}

static void print_outcome(const char *name, const char *how)
{
	printf("%s%s %s\n", name, how, checker_take_outcome());
}

#define SHAPE(name)                                                                                \
	static NAMED void litter_##name(void)                                                      \
	{                                                                                          \
		char padding[1000];                                                                \
		USE(padding);                                                                      \
		name(0);                                                                           \
		KEEP_FRAME();                                                                      \
	}                                                                                          \
	static NAMED void try_##name(void)                                                         \
	{                                                                                          \
		shape_function *volatile pointer = name;                                           \
		wipe();                                                                            \
		name(1);                                                                           \
		print_outcome(#name, "");                                                          \
		wipe();                                                                            \
		litter_##name();                                                                   \
		name(1);                                                                           \
		print_outcome(#name, "-littered");                                                 \
		wipe();                                                                            \
		pointer(1);                                                                        \
		print_outcome(#name, "-by-pointer");                                               \
		for (int depth = 0; depth < 8; depth++) {                                          \
			litter_by_pointer(name, depth);                                            \
			if (depth % 2)                                                             \
				name(1);                                                           \
			else                                                                       \
				pointer(1);                                                        \
			print_outcome(#name, "-confusing");                                        \
		}                                                                                  \
	}

static NAMED void wipe(void)
{
	char bytes[320000];

	memset(bytes, 0, sizeof bytes);
	USE(bytes);
}

SHAPE(plain)
SHAPE(buffer)
SHAPE(late_prologue)
SHAPE(huge_buffer)
SHAPE(varying)
SHAPE(aligned)
SHAPE(pushed_arguments)
SHAPE(recursive)
SHAPE(tail_call)

static void *try_all(void *unused)
{
	checker_prepare();
	process_id = getpid();
	thread_id = syscall(SYS_gettid);
	try_plain();
	try_buffer();
	try_late_prologue();
	try_huge_buffer();
	try_varying();
	try_aligned();
	try_pushed_arguments();
	try_recursive();
	try_tail_call();
	KEEP_FRAME();
	return unused;
}

int main(void)
{
	try_all(NULL);
	join_thread(start_thread(try_all, NULL));
	return 0;
}
