/* Spans of known lengths. Each span's id is one byte eight times, and its trace's sixteen times. */
#include "tests/workloads/hosts/scenario.h"

#include <ringprof.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

SPINNER(compute)
SPINNER(inner_work)
SPINNER(between_spans)

static NAMED void stall(unsigned milliseconds)
{
	CHECK(usleep(milliseconds * 1000) == 0);
	KEEP_FRAME();
}

static void set_span(uint8_t span, uint8_t trace)
{
	uint8_t span_id[8];
	uint8_t trace_id[16];

	memset(span_id, span, sizeof span_id);
	memset(trace_id, trace, sizeof trace_id);
	CHECK(ringprof_span_set(span_id, trace_id) == 0);
}

static void end_span(void)
{
	CHECK(ringprof_span_set(NULL, NULL) == 0);
}

static void report_time(const char *name)
{
	report(name, clock_ns(CLOCK_REALTIME));
}

static void kinds(char **arguments)
{
	(void)arguments;
	report_time("before_ns");
	{
		RINGPROF_SCOPED_TAG("route", "/stall");
		set_span(0xa1, 0x1a);
		report_time("begun_ns");
		stall(400);
		report_time("ending_ns");
		end_span();
		report_time("after_ns");
	}
	between_spans(60);
	set_span(0x0b, 0x2b);
	{
		RINGPROF_SCOPED_TAG("route", "/compute \033[31m");
		compute(200);
	}
	end_span();
	CHECK(!ringprof_tag_set("route", "/untraced") && !ringprof_request_begin());
	inner_work(80);
	CHECK(!ringprof_request_end() && !ringprof_tag_unset("route"));
	for (int i = 0; i < 1000; i++) {
		set_span(0xcc, 0x3c);
		end_span();
	}
}

static void nested(char **arguments)
{
	(void)arguments;
	set_span(0x01, 0x11);
	set_span(0x02, 0x11);
	inner_work(100);
	set_span(0x01, 0x11);
	compute(100);
	/* Another trace, and then two spans of it that follow each other. */
	set_span(0x03, 0x33);
	stall(30);
	set_span(0x04, 0x33);
	between_spans(100);
	end_span();
	/* A scope that is left by restoring what came before it. */
	struct ringprof_saved_tags outside;
	CHECK(ringprof_tags_save(&outside) == 0);
	set_span(0x05, 0x55);
	stall(30);
	CHECK(ringprof_tags_restore(&outside) == 0);
	report_time("restored_ns");
	stall(30);
}

/* The span that is the nth to begin has the route /n, however it was given. */
static void names(char **arguments)
{
	uint8_t number = 0;
	char route[8];

	(void)arguments;
	for (int style = 0; style < 8; style++) {
		bool comes_first = style & 1;
		bool is_ended = style & 2;
		bool has_one_trace = style & 4;

		for (int i = 0; i < 3; i++) {
			snprintf(route, sizeof route, "/%d", ++number);
			if (comes_first)
				CHECK(ringprof_tag_set("route", route) == 0);
			if (is_ended && has_one_trace)
				CHECK(ringprof_request_begin() == 0);
			else
				set_span(number, has_one_trace ? 0x11 : number);
			if (is_ended)
				stall(2);
			if (!comes_first)
				CHECK(ringprof_tag_set("route", route) == 0);
			CHECK(ringprof_tag_set(route + 1, "set") == 0);
			stall(11);
			if (is_ended)
				CHECK(!ringprof_request_end() && !ringprof_span_set(NULL, NULL));
		}
		end_span();
	}
	CHECK(ringprof_tag_set("route", "/25") == 0);
	set_span(25, 0x11);
	CHECK(ringprof_tag_set("route", "/26") == 0);
	set_span(26, 0x11);
	stall(11);
	set_span(25, 0x11);
	end_span();
}

static void *resume_task(void *saved)
{
	CHECK(ringprof_tags_restore(saved) == 0);
	inner_work(100);
	end_span();
	set_span(0x03, 0x33); /* which ends with the thread */
	stall(30);
	return NULL;
}

static void moved(char **arguments)
{
	struct ringprof_saved_tags tasks[2];

	(void)arguments;
	for (uint8_t task = 0; task < 2; task++) {
		set_span(1 + task, 0x11 * (1 + task));
		CHECK(!ringprof_tags_save(&tasks[task]) && !ringprof_tags_restore(NULL));
	}
	between_spans(100);
	join_thread(start_thread(resume_task, &tasks[0]));
	CHECK(ringprof_tags_restore(&tasks[1]) == 0);
	stall(30);
	end_span();
}

static void forks(char **arguments)
{
	(void)arguments;
	set_span(0x01, 0x11);

	pid_t child = fork();
	if (child == 0) {
		inner_work(60);
		end_span();
		set_span(0x02, 0x22);
		stall(30);
		end_span();
		report("child", (uint64_t)getpid());
		_exit(0);
	}
	CHECK(wait_for(child) == 0);
	/* This child runs no fork handler, and has no ring. */
	child = (pid_t)raw_syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (child == 0) {
		set_span(0x03, 0x33);
		end_span();
		_exit(0);
	}
	CHECK(wait_for(child) == 0);
	end_span();
}

/* Has one span that has ended and one that has not, until a line comes on standard input. */
static void hangs(char **arguments)
{
	sigset_t all;

	sigfillset(&all);
	if (arguments[0])
		CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
	set_span(0x01, 0x11);
	stall(30);
	set_span(0x02, 0x22);
	CHECK(ringprof_tag_set("route", "/hangs") == 0);
	stall(30);
	report("pid", (uint64_t)getpid());
	getchar();
	end_span();
	set_span(0x03, 0x33);
	stall(30);
	end_span();
}

/* One long span, and then rounds of as many short ones as there are tasks. */
static void flood(char **arguments)
{
	enum {
		TASKS = 4000,
		ROUNDS = 25
	};
	static struct ringprof_saved_tags tasks[TASKS];

	(void)arguments;
	set_span(0x01, 0x11);
	compute(150);
	end_span();
	for (int round = 0; round < ROUNDS; round++) {
		for (int task = 0; task < TASKS; task++) {
			CHECK(!ringprof_tags_restore(NULL) &&
			      !ringprof_tag_set("route", task % 4 ? "/often" : "/seldom") &&
			      !ringprof_request_begin() && !ringprof_tags_save(&tasks[task]));
		}
		stall(11);
		for (int task = 0; task < TASKS; task++)
			CHECK(!ringprof_tags_restore(&tasks[task]) && !ringprof_request_end());
	}
	report("spans", (uint64_t)TASKS * ROUNDS);
}

/* More requests than are kept in a second, which all wait until a line comes on standard input. */
static void stalled(char **arguments)
{
	static struct ringprof_saved_tags tasks[3000];

	(void)arguments;
	for (size_t task = 0; task < COUNT_OF(tasks); task++)
		CHECK(!ringprof_request_begin() && !ringprof_tags_save(&tasks[task]) &&
		      !ringprof_tags_restore(NULL));
	stall(1000);
	getchar();
	for (size_t task = 0; task < COUNT_OF(tasks); task++)
		CHECK(!ringprof_tags_restore(&tasks[task]) && !ringprof_request_end());
}

static _Atomic bool is_done;

static void *make_spans(void *unused)
{
	for (uint8_t id = 1; !is_done; id = id % 200 + 1) {
		errno = EDOM;
		set_span(id, id / 4);
		if (id % 7 == 0)
			end_span();
		CHECK(errno == EDOM);
	}
	return unused;
}

/* The table of spans comes and goes under threads that use it. */
static void restarts(char **arguments)
{
	pthread_t threads[] = {start_thread(make_spans, NULL), start_thread(make_spans, NULL)};

	(void)arguments;
	for (int round = 0; round < 8; round++) {
		CHECK(ringprof_start(NULL) == 0);
		stall(10);
		CHECK(ringprof_stop() == 0);
	}
	is_done = true;
	join_thread(threads[0]);
	join_thread(threads[1]);
}

/* Requests that all compute, of which a few also wait. */
static void requests(char **arguments)
{
	(void)arguments;
	for (int i = 0; i < 40; i++) {
		RINGPROF_SCOPED_TAG("route", i % 4 ? "/cart" : "/search");
		RINGPROF_SCOPED_TAG("half", i < 20 ? "first" : "second");

		CHECK(ringprof_request_begin() == 0);
		if (i < 20)
			compute(12);
		else
			inner_work(12);
		if (i == 25)
			stall(800);
		CHECK(ringprof_request_end() == 0);
	}
}

SCENARIO_MAIN(SCENARIO(kinds), SCENARIO(nested), SCENARIO(moved), SCENARIO(forks), SCENARIO(hangs),
	      SCENARIO(names), SCENARIO(stalled), SCENARIO(flood), SCENARIO(restarts),
	      SCENARIO(requests))
