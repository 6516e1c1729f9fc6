/* Work that is known to be user code, system calls or page faults. */
#include "tests/workloads/hosts/scenario.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define MAPPED_BYTES (256U << 10)
#define PAGE_BYTES 4096

static char source[64 << 10], target[sizeof source];
static int zeros;

/* Each of these takes some tens of microseconds, but for the last. */

static NAMED void computes(void)
{
	spin_rounds(100000);
}

/* libc copies with an instruction that leaves the same trace as a page fault. */
static NAMED void copies(void)
{
	for (int i = 0; i < 50; i++) {
		memcpy(target, source, sizeof target);
		__asm__ volatile("" : : "r"(target), "r"(source) : "memory");
	}
}

static NAMED void reads(void)
{
	for (int i = 0; i < 50; i++)
		CHECK(read(zeros, target, sizeof target) > 0);
}

static NAMED void calls_briefly(void)
{
	for (int i = 0; i < 500; i++)
		syscall(SYS_getppid);
	KEEP_FRAME();
}

static NAMED void touches(volatile char *memory)
{
	for (size_t offset = 0; offset < MAPPED_BYTES; offset += PAGE_BYTES)
		memory[offset] = 1;
}

static NAMED void faults(void)
{
	char *memory = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);

	CHECK(memory != MAP_FAILED);
	touches(memory);
	munmap(memory, MAPPED_BYTES);
	KEEP_FRAME();
}

/* One call that outlasts a kernel tick. */
static NAMED void calls_long(void)
{
	size_t size = 64U << 20;

	munmap(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		    -1, 0),
	       size);
	KEEP_FRAME();
}

struct work {
	const char *name;
	void (*run)(void);
	uint64_t spent_ns;
};

#define WORK(function)                                                                             \
	{                                                                                          \
#function, function, 0                                                             \
	}

static struct work *work_named(const char *name)
{
	static struct work all[] = {WORK(computes),      WORK(copies), WORK(reads),
				    WORK(calls_briefly), WORK(faults), WORK(calls_long)};

	for (size_t i = 0; i < COUNT_OF(all); i++)
		if (strcmp(all[i].name, name) == 0)
			return &all[i];
	CHECK(!"no such work");
	return NULL;
}

/* in_turn MILLISECONDS WORK...: the work that has had least time goes next. Reading the CPU clock
 * would let the scheduler switch threads between ticks, so it is read only now and then. */
static void in_turn(char **arguments)
{
	uint64_t total_ns = strtoull(arguments[0], NULL, 10) * NS_PER_MS;
	struct rusage usage;

	zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	for (uint64_t clock = clock_ns(CLOCK_THREAD_CPUTIME_ID); clock < total_ns;) {
		struct work *next = work_named(arguments[1]);

		for (char **name = arguments + 2; *name; name++)
			if (work_named(*name)->spent_ns < next->spent_ns)
				next = work_named(*name);

		/* A random length, so as not to keep in step with the tick. */
		uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + (uint64_t)(random() % 6000) * 1000;
		do
			next->run();
		while (clock_ns(CLOCK_MONOTONIC) < end_ns);
		next->spent_ns -= clock;
		clock = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		next->spent_ns += clock;
	}
	for (char **name = arguments + 1; *name; name++)
		report(*name, work_named(*name)->spent_ns);
	CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
	report("kernel_ns", (uint64_t)usage.ru_stime.tv_sec * NS_PER_SECOND +
				    (uint64_t)usage.ru_stime.tv_usec * 1000);
}

SCENARIO_MAIN(SCENARIO(in_turn))
