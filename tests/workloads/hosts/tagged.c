/* A host that sets tags. Each function works only under the tags that its name says. */
#include "tests/workloads/hosts/scenario.h"

#include <ringprof.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define UNDER(name)                                                                                \
	static NAMED void name(unsigned long rounds)                                               \
	{                                                                                          \
		spin_rounds(rounds);                                                               \
	}

UNDER(under_red)
UNDER(under_a_much_longer_value)
UNDER(under_inner)
UNDER(under_none)
SPINNER(first_step)
SPINNER(second_step)
SPINNER(third_step)
SPINNER(fourth_step)

static unsigned long rounds_in_20_us(void)
{
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	spin_rounds(10000000);
	return 10000000UL * 20000 / ((clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) | 1);
}

static void *switching_thread(void *name)
{
	unsigned long rounds = rounds_in_20_us();
	struct ringprof_saved_tags red;

	CHECK(ringprof_tag_set("owner", name) == 0 && ringprof_tag_set("colour", "red") == 0);
	CHECK(ringprof_tags_save(&red) == 0 && prctl(PR_SET_NAME, name) == 0);
	for (int i = 0; i < 8000; i++) {
		CHECK(ringprof_tags_restore(&red) == 0);
		{
			RINGPROF_SCOPED_TAG("colour", "inner");
			under_inner(rounds);
		}
		under_red(rounds);
		CHECK(ringprof_tag_set("colour", "a_much_longer_value") == 0);
		under_a_much_longer_value(rounds);
		CHECK(ringprof_tag_unset("colour") == 0);
		under_none(rounds);
	}
	return NULL;
}

static void fast_switching(char **arguments)
{
	pthread_t threads[] = {start_thread(switching_thread, "one"),
			       start_thread(switching_thread, "two")};

	(void)arguments;
	join_thread(threads[0]);
	join_thread(threads[1]);
}

static void *resuming_thread(void *saved)
{
	CHECK(ringprof_tags_restore(saved) == 0);
	third_step(100);
	CHECK(ringprof_tags_restore(NULL) == 0);
	fourth_step(100);
	return NULL;
}

/* Started with the tags region=start and tier=web. */
static void layers(char **arguments)
{
	const uint8_t span[8] = {1, 2, 3, 4, 5, 6, 7, 0xff};
	const uint8_t trace[16] = {0xab, [15] = 0xcd};
	struct ringprof_saved_tags saved;

	(void)arguments;
	CHECK(ringprof_process_tag_set("region", "process") == 0);
	first_step(100);
	CHECK(ringprof_process_tag_unset("tier") == 0 && ringprof_tag_set("region", "thread") == 0);
	CHECK(ringprof_span_set(span, trace) == 0 && ringprof_tags_save(&saved) == 0);
	CHECK(ringprof_span_set(NULL, NULL) == 0);
	second_step(100);
	join_thread(start_thread(resuming_thread, &saved));
}

static void awkward(char **arguments)
{
	static char text[5000];
	struct ringprof_tag_scope scope;
	char key[16];
	int result = 0;

	(void)arguments;
	for (size_t i = 0; i + 2 < sizeof text; i += 2)
		text[i] = '\xc3', text[i + 1] = '\xa9';
	CHECK(ringprof_tag_set(text, "x") == -EINVAL && strstr(ringprof_last_error(), "key"));
	CHECK(ringprof_tag_set("", "x") == -EINVAL && ringprof_tag_set(NULL, "x") == -EINVAL);
	CHECK(ringprof_tag_set("k", NULL) == -EINVAL && ringprof_tag_unset("never set") == 0);
	CHECK(ringprof_tag_push(&scope, "", "x") == -EINVAL && ringprof_tag_pop(&scope) == 0);
	CHECK(ringprof_tag_set("long", text) == 0 && ringprof_tag_set("bytes", "a\xff\xfe") == 0);
	first_step(100);
	for (int i = 0; result == 0; i++) {
		snprintf(key, sizeof key, "key%d", i);
		result = ringprof_tag_set(key, "0123456789");
	}
	CHECK(result == -ENOSPC && strstr(ringprof_last_error(), "2048"));
	second_step(100);
}

static void a_million_values(char **arguments)
{
	struct rusage before;
	struct rusage after;
	char value[16];

	(void)arguments;
	first_step(20);
	getrusage(RUSAGE_SELF, &before);
	for (int i = 0; i < 1000000; i++) {
		snprintf(value, sizeof value, "%d", i);
		CHECK(ringprof_tag_set("request", value) == 0);
	}
	getrusage(RUSAGE_SELF, &after);
	report("growth_kib", (uint64_t)(after.ru_maxrss - before.ru_maxrss));
}

/* In strict seccomp mode, any system call but read, write and exit is fatal. */
static void without_system_calls(char **arguments)
{
	const uint8_t ids[16] = {1};
	struct ringprof_saved_tags saved;
	struct ringprof_tag_scope scope;
	int failures = 0;

	(void)arguments;
	CHECK(ringprof_tag_set("first", "call") == 0);
	if (prctl(PR_SET_SECCOMP, 1, 0, 0, 0) < 0)
		_exit(77);
	for (int i = 0; i < 1000; i++)
		failures |= ringprof_tag_set("a", "b") | ringprof_tag_push(&scope, "a", "c") |
			    ringprof_span_set(ids, ids) | ringprof_tags_save(&saved) |
			    ringprof_tag_pop(&scope) | ringprof_tags_restore(&saved) |
			    ringprof_tag_unset("a");
	syscall(SYS_exit, failures != 0);
}

SCENARIO_MAIN(SCENARIO(fast_switching), SCENARIO(layers), SCENARIO(awkward),
	      SCENARIO(a_million_values), SCENARIO(without_system_calls))
