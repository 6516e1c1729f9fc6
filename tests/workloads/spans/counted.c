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

#define QUICK_THREADS 120
#define STEADY_THREADS 30

static _Atomic uint64_t quick_ns, steady_ns;

static NAMED void quick_wait(void)
{
	CHECK(usleep(12000) == 0);
	KEEP_FRAME();
}

static NAMED void steady_wait(void)
{
	CHECK(usleep(120000) == 0);
	KEEP_FRAME();
}

static NAMED void slow_wait(void)
{
	CHECK(usleep(1500000) == 0);
	KEEP_FRAME();
}

/* Returns the time that they took. */
static uint64_t serve(int count, void (*handle)(void))
{
	RINGPROF_SCOPED_TAG("route", "/r");
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < count; i++) {
		CHECK(ringprof_request_begin() == 0);
		handle();
		CHECK(ringprof_request_end() == 0);
	}
	return clock_ns(CLOCK_MONOTONIC) - start_ns;
}

static void *serve_quick(void *unused)
{
	quick_ns += serve(150, quick_wait);
	return unused;
}

static void *serve_steady(void *unused)
{
	steady_ns += serve(15, steady_wait);
	return unused;
}

/* 18,000 quick requests, which are thinned, and 450 steady ones and a slow one, which are not. */
static void flood(char **arguments)
{
	(void)arguments;
	pthread_t threads[QUICK_THREADS + STEADY_THREADS];

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(i < QUICK_THREADS ? serve_quick : serve_steady, NULL);
	serve(1, slow_wait);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	report("quick_ns", quick_ns);
	report("steady_ns", steady_ns);
}

/* Requests that compute, and one that is suspended as an event loop would do it. */
static void suspended(char **arguments)
{
	(void)arguments;
	static struct ringprof_saved_tags idle, task;

	ringprof_tags_save(&idle);
	CHECK(ringprof_tag_set("route", "/r") == 0);
	for (int i = 0; i < 5; i++) {
		CHECK(ringprof_request_begin() == 0);
		compute(20);
		CHECK(ringprof_request_end() == 0);
	}
	CHECK(ringprof_request_begin() == 0);
	ringprof_tags_save(&task);
	ringprof_tags_restore(&idle);
	slow_wait();
	ringprof_tags_restore(&task);
	CHECK(ringprof_request_end() == 0);
}

SCENARIO_MAIN(SCENARIO(siblings), SCENARIO(deep), SCENARIO(flood), SCENARIO(suspended))
