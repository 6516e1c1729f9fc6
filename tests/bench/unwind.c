/* Nanoseconds for one warm unwind of 32 frames, by each of our unwinders and by unw_backtrace. */
#define UNW_LOCAL_ONLY
#include "collector/unwind/unwind.h"
#include "tests/bench/deep_stack.h"

#include <libunwind.h>
#include <sys/auxv.h>

#define DEPTH 128

static struct stack_bounds bounds;

static NAMED int by_ours(enum unwinder_kind kind)
{
	uint64_t frames[DEPTH];
	struct stack_trace trace = {.frames = frames, .capacity = DEPTH};

	unwind_stack(kind, &REGISTERS_OF_CALLER(), bounds, &trace);
	return (int)trace.count;
}

#define MEASURE(name, rounds, call)                                                                \
	do {                                                                                       \
		CHECK((call) == 32);                                                               \
		uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);                             \
		for (int i = 0; i < (rounds); i++)                                                 \
			(void)(call);                                                              \
		report(name, (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (rounds));           \
	} while (0)

static NAMED void measure(void)
{
	void *addresses[DEPTH];

	MEASURE("eh-frame", 200000, by_ours(UNWINDER_EH_FRAME));
	MEASURE("unw_backtrace", 200000, unw_backtrace(addresses, DEPTH));
	MEASURE("libunwind", 200, by_ours(UNWINDER_LIBUNWIND));
}

int main(void)
{
	bounds.high = getauxval(AT_RANDOM);
	bounds.low = bounds.high - (1 << 20);
	CHECK(unwind_prepare(UNWINDER_LIBUNWIND) == 0);
	CALL_AT_DEPTH_32(measure);
	return 0;
}
