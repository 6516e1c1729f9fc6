// A C++ host: scoped tags under exceptions, and destructors under pthread_exit and cancellation,
// which break when a profiler brings another unwinder's runtime into the process.
#include "tests/workloads/hosts/scenario.h"

#include <ringprof.h>
#include <stdexcept>

SPINNER(under_outer)
SPINNER(under_inner)

static int destructions;

struct destructor_counter {
	~destructor_counter()
	{
		destructions++;
	}
};

static void *leaving_thread(void *cancels)
{
	destructor_counter local;

	if (cancels)
		pause();
	pthread_exit(nullptr);
}

static NAMED void fail_in_scope()
{
	RINGPROF_SCOPED_TAG("scope", "inner");
	under_inner(1);
	throw std::runtime_error("expected");
}

static void unwinding(char **arguments)
{
	RINGPROF_SCOPED_TAG("scope", "outer");
	for (int i = 0; i < 150; i++) {
		try {
			fail_in_scope();
		} catch (const std::runtime_error &) {
			under_outer(1);
		}
	}
	join_thread(start_thread(leaving_thread, nullptr));
	pthread_t cancelled = start_thread(leaving_thread, arguments);
	CHECK(pthread_cancel(cancelled) == 0);
	join_thread(cancelled);
	CHECK(destructions == 2);
}

// NOLINTNEXTLINE(bugprone-exception-escape): one that escapes should fail the test
SCENARIO_MAIN(SCENARIO(unwinding))
