/* Stacks that are small, deep, foreign or garbled. */
#include "tests/workloads/hosts/scenario.h"

#include <alloca.h>
#include <limits.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifndef AT_MINSIGSTKSZ
#define AT_MINSIGSTKSZ 51
#endif

#define GUARD_BYTES 65536

SPINNER(work)

/* Nothing is called from here, so it needs no stack beyond its own frame. */
static NAMED void bare_work(void)
{
	spin_rounds(200000000);
}

static void *guarded_stack(size_t size)
{
	char *block = mmap(NULL, GUARD_BYTES + size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(block != MAP_FAILED && mprotect(block, GUARD_BYTES, PROT_NONE) == 0);
	return block + GUARD_BYTES;
}

/* Works with only `spare` bytes left above `low`. */
static NAMED void work_near(const char *low, size_t spare)
{
	char *filler = alloca((char *)__builtin_frame_address(0) - low - spare);

	__asm__ volatile("" : : "r"(filler) : "memory");
	bare_work();
	KEEP_FRAME();
}

static void *nearly_full_thread(void *low)
{
	work_near(low, 256);
	return NULL;
}

static void smallest_thread(char **arguments)
{
	void *low = guarded_stack(PTHREAD_STACK_MIN);
	pthread_attr_t attributes;
	pthread_t thread;

	(void)arguments;
	pthread_attr_init(&attributes);
	CHECK(pthread_attr_setstack(&attributes, low, PTHREAD_STACK_MIN) == 0);
	CHECK(pthread_create(&thread, &attributes, nearly_full_thread, low) == 0);
	join_thread(thread);
}

static stack_t own_alternate_stack;

static void on_alternate_stack(int number)
{
	(void)number;
	work_near(own_alternate_stack.ss_sp, 256);
}

static void use_alternate_stack(size_t size)
{
	own_alternate_stack = (stack_t){.ss_sp = guarded_stack(size), .ss_size = size};
	CHECK(sigaltstack(&own_alternate_stack, NULL) == 0);
}

static void small_alternate_stack(char **arguments)
{
	struct sigaction action = {.sa_handler = on_alternate_stack, .sa_flags = SA_ONSTACK};
	size_t frame_bytes = getauxval(AT_MINSIGSTKSZ);
	stack_t now;

	(void)arguments;
	use_alternate_stack(frame_bytes < 7168 ? 8192 : frame_bytes + 1024);
	work(200);
	CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
	CHECK(sigaltstack(NULL, &now) == 0 && now.ss_sp == own_alternate_stack.ss_sp &&
	      now.ss_size == own_alternate_stack.ss_size);
}

/* The smallest alternate stack that the kernel accepts. On most CPUs a signal frame is larger. */
static void useless_alternate_stack(char **arguments)
{
	sigset_t all;
	sigset_t earlier;

	(void)arguments;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &earlier);
#if defined(__x86_64__)
	use_alternate_stack(2048);
#else
	use_alternate_stack(5120);
#endif
	sigprocmask(SIG_SETMASK, &earlier, NULL);
	work(200);
	use_alternate_stack(65536);
	bare_work();
}

static void working_handler(int number)
{
	(void)number;
	work(200);
	KEEP_FRAME();
}

static NAMED void inside_a_handler(char **arguments)
{
	(void)arguments;
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = working_handler}, NULL) == 0);
	raise(SIGUSR1);
	KEEP_FRAME();
}

#ifdef __GLIBC__ /* musl has no makecontext */
static ucontext_t scheduler;
static ucontext_t fibers[2];

static NAMED void first_leaf(void)
{
	spin_rounds(3000);
}

static NAMED void second_leaf(void)
{
	spin_rounds(3000);
}

static void first_fiber(void)
{
	for (;; swapcontext(&fibers[0], &fibers[1]))
		first_leaf();
}

static void second_fiber(void)
{
	for (;; swapcontext(&fibers[1], &scheduler))
		second_leaf();
}

/* Coroutines whose stacks are too small for a signal frame. */
static void coroutines(char **arguments)
{
	static void (*const entries[])(void) = {first_fiber, second_fiber};

	(void)arguments;
	for (volatile size_t i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = (stack_t){.ss_sp = guarded_stack(1024), .ss_size = 1024};
		makecontext(&fibers[i], entries[i], 0);
	}
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 600 * NS_PER_MS)
		for (volatile int i = 0; i < 500; i++)
			swapcontext(&scheduler, &fibers[0]);
}
#else
static void coroutines(char **arguments)
{
	CHECK(!arguments);
}
#endif

static NAMED void recurse(unsigned long depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		work(150);
	KEEP_FRAME();
}

/* deep FRAMES */
static void deep(char **arguments)
{
	recurse(strtoul(arguments[0], NULL, 10));
}

/* deep_on_cue FRAMES: waits for a line of input, then runs `deep` 12 times. */
static void deep_on_cue(char **arguments)
{
	CHECK(getchar() == '\n');
	for (int i = 0; i < 12; i++)
		deep(arguments);
}

/* GCC locates a realigned frame through a pointer saved in it, which takes a DWARF expression. */
static NAMED void realigned_frame(size_t size, long a, long b, long c, long d, long e,
				  long on_stack)
{
	_Alignas(128) char aligned[128];
	char *varying = alloca(size);

	__asm__ volatile("" : : "r"(aligned), "r"(varying) : "memory");
	work(200);
	__asm__ volatile("" : : "r"(a + b + c + d + e), "m"(on_stack));
}

static NAMED void realigned(char **arguments)
{
	(void)arguments;
	realigned_frame(100, 1, 2, 3, 4, 5, 6);
	KEEP_FRAME();
}

/* spin_without_rules(rounds, frame pointer) has no unwind rules. spin_with_bad_rules has rules that
 * take the CFA from its second argument. call_with_odd_base keeps its CFA in a register that is
 * seldom used for that. */
void spin_without_rules(unsigned long rounds, uintptr_t garbage);
void spin_with_bad_rules(unsigned long rounds, uintptr_t garbage);
void call_with_odd_base(void (*function)(void));
extern const char spin_without_rules_end[];

#define ASM_FUNCTION(name, body)                                                                   \
	".text\n.globl " #name "\n.type " #name ", %function\n" #name ":\n" body ".globl " #name   \
	"_end\n" #name "_end:\n.size " #name ", . - " #name "\n"

#if defined(__x86_64__)
__asm__(ASM_FUNCTION(spin_without_rules,
		     "push %rbp; mov %rsi, %rbp; 1: dec %rdi; jnz 1b; pop "
		     "%rbp; ret\n") ASM_FUNCTION(spin_with_bad_rules,
						 ".cfi_startproc; .cfi_def_cfa %rsi, 8; 1: dec "
						 "%rdi; jnz 1b; ret; .cfi_endproc\n")
		ASM_FUNCTION(
			call_with_odd_base,
			".cfi_startproc; push %r12; .cfi_def_cfa_offset 16; .cfi_offset %r12, -16\n"
			"mov %rsp, %r12; .cfi_def_cfa_register %r12; sub $64, %rsp; call *%rdi\n"
			"mov %r12, %rsp; pop %r12; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc\n"));
#else
__asm__(ASM_FUNCTION(spin_without_rules,
		     "mov x2, x29; mov x29, x1; 1: subs x0, x0, 1; b.ne 1b; mov x29, x2; ret\n")
		ASM_FUNCTION(spin_with_bad_rules,
			     ".cfi_startproc; .cfi_def_cfa 1, 16; .cfi_offset 30, -8; 1: subs x0, "
			     "x0, 1; b.ne 1b; ret; .cfi_endproc\n")
			ASM_FUNCTION(
				call_with_odd_base,
				".cfi_startproc; stp x20, x30, [sp, -16]!; .cfi_def_cfa_offset 16; "
				".cfi_offset 20, -16; .cfi_offset 30, -8\n"
				"mov x20, sp; .cfi_def_cfa_register 20; sub sp, sp, 64; blr x0\n"
				"mov sp, x20; ldp x20, x30, [sp], 16; .cfi_def_cfa 31, 0; ret; "
				".cfi_endproc\n"));
#endif

static NAMED void odd_base(char **arguments)
{
	(void)arguments;
	call_with_odd_base(bare_work);
	KEEP_FRAME();
}

static void garbage(char **arguments)
{
	void (*generated)(unsigned long, uintptr_t) = guarded_stack(4096);
	uintptr_t forbidden = (uintptr_t)generated - 4096;
	uintptr_t loop[2] = {(uintptr_t)loop, (uintptr_t)garbage + 1};
	const uintptr_t values[] = {0,
				    1,
				    forbidden,
				    (uintptr_t)generated - 4,
				    UINTPTR_MAX - 7,
				    UINT64_C(1) << 63,
				    (uintptr_t)loop};

	(void)arguments;
	memcpy((void *)generated, (void *)spin_without_rules,
	       spin_without_rules_end - (const char *)spin_without_rules);
	CHECK(mprotect((void *)generated, 4096, PROT_READ | PROT_EXEC) == 0);
	__builtin___clear_cache((char *)generated, (char *)generated + 4096);
	for (size_t i = 0; i < COUNT_OF(values); i++) {
		spin_without_rules(50000000, values[i]);
		spin_with_bad_rules(50000000, values[i] == (uintptr_t)loop ? 8 : values[i]);
		generated(50000000, values[i]);
	}
}

SCENARIO_MAIN(SCENARIO(smallest_thread), SCENARIO(small_alternate_stack),
	      SCENARIO(useless_alternate_stack), SCENARIO(inside_a_handler), SCENARIO(coroutines),
	      SCENARIO(deep), SCENARIO(deep_on_cue), SCENARIO(realigned), SCENARIO(odd_base),
	      SCENARIO(garbage))
