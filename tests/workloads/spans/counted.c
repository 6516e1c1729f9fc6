/* Known numbers of requests, all of the route /r. */
#include "tests/workloads/hosts/scenario.h"

#include <ringprof.h>

SPINNER(compute)

static void set_span(uint8_t span)
{
	uint8_t span_id[8] = {[7] = span};
	uint8_t trace_id[16] = {0xaa};

	CHECK(ringprof_span_set(span_id, trace_id) == 0);
}

/* One request, with 12 parts that follow each other. */
static void siblings(char **arguments)
{
	(void)arguments;
	RINGPROF_SCOPED_TAG("route", "/r");

	set_span(1);
	for (uint8_t child = 2; child < 14; child++) {
		set_span(child);
		compute(20);
	}
	set_span(1);
	compute(20);
	CHECK(ringprof_span_set(NULL, NULL) == 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): it makes a deep stack */
static NAMED void descend(unsigned depth)
{
	if (depth)
		descend(depth - 1);
	else
		compute(20);
	KEEP_FRAME();
}

/* 100 requests with 20 ms of CPU time each, whose deep stacks and long tags soon fill a ring. */
static void deep(char **arguments)
{
	(void)arguments;
	RINGPROF_SCOPED_TAG("route", "/r");

	char padding[200] = "";

	memset(padding, 'x', sizeof padding - 1);
	for (char key[] = "a"; *key < 'j'; ++*key)
		CHECK(ringprof_tag_set(key, padding) == 0);
	for (int i = 0; i < 100; i++) {
		CHECK(ringprof_request_begin() == 0);
		descend(120);
		CHECK(ringprof_request_end() == 0);
	}
}

SCENARIO_MAIN(SCENARIO(siblings), SCENARIO(deep))
