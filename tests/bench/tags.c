/* Nanoseconds to set a tag, and to enter and leave a scoped one. */
#include "tests/workloads/hosts/scenario.h"

#include <ringprof.h>

#define TAG_ROUNDS 2000000

static const char *const routes[] = {"/checkout", "/api/v2/users", "/search",
				     "/api/v2/orders/recent"};

static void report_each(const char *name, uint64_t start_ns)
{
	printf("%s %.1f\n", name,
	       (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / TAG_ROUNDS);
}

/* With three other tags in force. */
static void tags(char **arguments)
{
	(void)arguments;
	CHECK(!ringprof_tag_set("tenant", "acme") && !ringprof_tag_set("method", "GET") &&
	      !ringprof_tag_set("worker", "17"));
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < TAG_ROUNDS; i++)
		ringprof_tag_set("route", routes[i % 4]);
	report_each("set", start_ns);

	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < TAG_ROUNDS; i++) {
		RINGPROF_SCOPED_TAG("route", routes[i % 4]);
	}
	report_each("scope", start_ns);
}

SCENARIO_MAIN(SCENARIO(tags))
