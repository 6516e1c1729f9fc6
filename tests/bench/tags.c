/* Nanoseconds to set a tag, to enter and leave a scoped one, and to begin and end a span. */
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

static void set_span(uint64_t id)
{
	uint64_t trace_id[] = {1, id / 2};

	ringprof_span_set((const uint8_t *)&id, (const uint8_t *)trace_id);
}

/* With a route and two other tags in force. All but the few that hold a sample are not kept. */
static void spans(char **arguments)
{
	(void)arguments;
	CHECK(!ringprof_tag_set("tenant", "acme") && !ringprof_tag_set("method", "GET") &&
	      !ringprof_tag_set("route", routes[1]));
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (uint64_t id = 1; id <= TAG_ROUNDS; id++) {
		set_span(id);
		ringprof_span_set(NULL, NULL);
	}
	report_each("span", start_ns);

	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < TAG_ROUNDS; i++) {
		ringprof_request_begin();
		ringprof_request_end();
	}
	report_each("request", start_ns);

	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (uint64_t id = 1; id <= TAG_ROUNDS; id++)
		set_span(2 * id);
	report_each("successor", start_ns);

	set_span(2);
	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < TAG_ROUNDS; i++) {
		set_span(3);
		set_span(2);
	}
	report_each("nested", start_ns);

	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (int i = 0; i < TAG_ROUNDS; i++)
		clock_ns(CLOCK_REALTIME);
	report_each("clock", start_ns);
}

/* Few enough that none is thinned out. */
static void kept_spans(char **arguments)
{
	static struct ringprof_saved_tags tasks[1000];

	(void)arguments;
	for (size_t i = 0; i < COUNT_OF(tasks); i++)
		CHECK(!ringprof_tags_restore(NULL) && !ringprof_tag_set("route", routes[1]) &&
		      !ringprof_request_begin() && !ringprof_tags_save(&tasks[i]));
	usleep(20000);

	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (size_t i = 0; i < COUNT_OF(tasks); i++)
		CHECK(!ringprof_tags_restore(&tasks[i]) && !ringprof_request_end());
	report("kept", (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / COUNT_OF(tasks));
}

SCENARIO_MAIN(SCENARIO(tags), SCENARIO(spans), SCENARIO(kept_spans))
