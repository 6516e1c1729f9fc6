/* The schedule against model servers, on a simulated clock. */
#include "exporter/base/memory.h"
#include "exporter/ship/schedule.h"
#include "shm/base/clock.h"

#include <criterion/criterion.h>
#include <sys/param.h>

#define INTERVAL_NS (10 * NS_PER_SECOND)
#define ATTEMPT_NS (10 * NS_PER_MS)
#define SMALL 100
#define LARGE 1000

/* Returns the HTTP status, or 0 when the server can't be reached. */
typedef long model_server(size_t bytes);

static struct settings settings = {.server = "http://model"};
static struct backlog *backlog;
static struct schedule schedule;
static uint64_t now_ns;
static uint64_t retry_after_ns;
static struct {
	size_t small, large, attempts, out_of_order;
	uint64_t longest_small_wait_ns, last_time_ns;
} seen;

static void set_up(void)
{
	backlog = backlog_new(&settings, NULL, NULL);
}

static void tear_down(void)
{
	backlog_free(backlog);
}

TestSuite(schedule, .init = set_up, .fini = tear_down);

static void add(size_t bytes)
{
	struct request *request = memory_zeroed(1, sizeof *request + bytes);
	struct batch *batch = batch_new();

	request->time_ns = now_ns;
	request->body_bytes = bytes;
	batch_add(batch, request);
	backlog_add(backlog, batch);
}

static void attempt(model_server *server, struct backlog_entry entry)
{
	const struct request *request = backlog_begin_attempt(backlog, entry);
	long status = server(request->body_bytes);
	struct http_result result = {
		.status = status, .was_sent = status != 0, .retry_after_ns = retry_after_ns};

	seen.attempts++;
	now_ns += ATTEMPT_NS;
	if (status != 200) {
		cr_assert(schedule_note_failure(&schedule, backlog, backlog_item(entry), &result,
						now_ns, (uint32_t)seen.attempts * 7919));
		backlog_keep_waiting(backlog);
		return;
	}
	seen.out_of_order += request->time_ns < seen.last_time_ns;
	seen.last_time_ns = request->time_ns;
	seen.large += request->body_bytes == LARGE;
	seen.small += request->body_bytes == SMALL;
	if (request->body_bytes == SMALL)
		seen.longest_small_wait_ns =
			MAX(seen.longest_small_wait_ns, now_ns - request->time_ns);
	schedule_note_delivery(&schedule, backlog_item(entry));
	backlog_note_delivered(backlog);
}

/* Simulates `intervals` intervals. Each starts with a request of each size in `sizes`, which ends
 * with a 0. */
static void run(model_server *server, unsigned intervals, const size_t *sizes)
{
	while (intervals--) {
		uint64_t end_ns = now_ns + INTERVAL_NS;
		struct backlog_entry next;

		for (const size_t *size = sizes; *size; size++)
			add(*size);
		while (now_ns < end_ns) {
			uint64_t due_ns = schedule_next(&schedule, backlog, now_ns, &next);

			if (due_ns <= now_ns)
				attempt(server, next);
			else
				now_ns = MIN(due_ns, end_ns);
		}
	}
}

static const size_t none[] = {0};
static const size_t both[] = {LARGE, SMALL, 0};

static long healthy(size_t bytes)
{
	(void)bytes;
	return 200;
}

static long unreachable(size_t bytes)
{
	(void)bytes;
	return 0;
}

static long unavailable(size_t bytes)
{
	(void)bytes;
	return 503;
}

static long refuses_large(size_t bytes)
{
	return bytes == LARGE ? 429 : 200;
}

/* A token bucket that refills faster than `both` sends, and holds one large request. */
static long limits_rate(size_t bytes)
{
	static uint64_t filled_ns;
	static double tokens;

	tokens = MIN(tokens + (double)(now_ns - filled_ns) / INTERVAL_NS * 2 * LARGE, LARGE);
	filled_ns = now_ns;
	if (tokens < (double)bytes)
		return 429;
	tokens -= (double)bytes;
	return 200;
}

Test(schedule, requests_that_always_fail_delay_the_rest_by_one_back_off_at_most)
{
	for (int i = 0; i < 300; i++)
		add(LARGE);
	run(refuses_large, 100, both);
	run(refuses_large, 4, none);
	cr_assert_eq(seen.small, 100);
	cr_assert_leq(seen.longest_small_wait_ns, (RETRY_MAX_DELAY_MS + 5000) * NS_PER_MS);
	run(healthy, 4, none);
	cr_assert_eq(seen.large, 400);
}

Test(schedule, a_deferred_request_delays_no_other_and_is_seldom_retried)
{
	add(LARGE);
	run(refuses_large, 2, (const size_t[]){SMALL, 0});
	seen.longest_small_wait_ns = seen.attempts = 0;
	run(refuses_large, 90, (const size_t[]){SMALL, 0});
	cr_assert_leq(seen.longest_small_wait_ns, 2 * ATTEMPT_NS);
	cr_assert_leq(seen.attempts, 90 + 65);
}

Test(schedule, an_unreachable_server_gets_everything_later_and_in_order)
{
	run(unreachable, 60, both);
	run(healthy, 4, none);
	cr_assert(seen.small == 60 && seen.large == 60 && seen.out_of_order == 0);
}

Test(schedule, an_unavailable_server_gets_few_attempts_and_everything_later)
{
	run(unavailable, 60, both);
	cr_assert_leq(seen.attempts, 50);
	run(healthy, 4, none);
	cr_assert(seen.small == 60 && seen.large == 60 && seen.out_of_order <= 1);
}

Test(schedule, a_backlog_drains_through_a_true_rate_limit)
{
	run(unreachable, 20, both);
	run(limits_rate, 200, both);
	run(limits_rate, 10, none);
	cr_assert(seen.small == 220 && seen.large == 220, "%zu and %zu", seen.small, seen.large);
}

Test(schedule, retry_after_delays_its_request_in_full_and_not_the_rest)
{
	retry_after_ns = 30 * INTERVAL_NS;
	add(LARGE);
	run(refuses_large, 29, (const size_t[]){SMALL, 0});
	cr_assert_eq(seen.attempts, 1 + 29);
	run(refuses_large, 171, (const size_t[]){SMALL, 0});
	cr_assert_eq(seen.small, 200);
	cr_assert_leq(seen.longest_small_wait_ns, NS_PER_SECOND);
	run(healthy, 31, none);
	cr_assert_eq(seen.large, 1);
}

Test(schedule, retry_after_for_many_requests_delays_the_rest_a_minute_at_most)
{
	retry_after_ns = 30 * INTERVAL_NS;
	for (int i = 0; i < 20; i++)
		add(LARGE);
	run(refuses_large, 200, both);
	run(refuses_large, 7, none);
	cr_assert_eq(seen.small, 200);
	cr_assert_leq(seen.longest_small_wait_ns, 61 * NS_PER_SECOND);
}

Test(schedule, a_server_that_answers_all_with_retry_after_gets_few_attempts)
{
	retry_after_ns = 30 * INTERVAL_NS;
	run(unavailable, 60, both);
	cr_assert_leq(seen.attempts, 2 + 60 * INTERVAL_NS / SCHEDULE_MAX_PAUSE_NS);
	run(healthy, 37, none);
	cr_assert(seen.small == 60 && seen.large == 60);
}
