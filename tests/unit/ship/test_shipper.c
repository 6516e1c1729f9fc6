#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/ship/backlog.h"
#include "exporter/ship/http.h"
#include "exporter/ship/shipper.h"
#include "shm/base/clock.h"
#include "tests/unit/ship/server.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LONG_NS (600 * NS_PER_SECOND)

struct flush {
	sem_t done;
	char failure[HTTP_CAUSE_BYTES];
};

static struct server server;
static struct settings settings;
static struct shipper *shipper;
static int log_fd;

static void set_up(void)
{
	setenv("no_proxy", "*", 1);
	server_start(&server);
	settings = (struct settings){.server = server.url, .push_timeout_ns = LONG_NS};
	log_fd = memfd_create("log", 0);
}

static void stop(void)
{
	shipper_free(shipper);
	shipper = NULL;
}

static void tear_down(void)
{
	stop();
	server_stop(&server);
}

TestSuite(shipper, .init = set_up, .fini = tear_down);

static void start(void)
{
	cr_assert_eq(shipper_new(&settings, NULL, NULL, &shipper), 0);
}

static void submit_padded(const char *text, size_t size)
{
	struct request *request = memory_zeroed(1, sizeof *request + size);

	request->weight = NS_PER_SECOND;
	request->body_bytes = size;
	memcpy(request->body, text, strlen(text) + 1);
	shipper_submit(shipper, request);
}

static void submit(const char *text)
{
	submit_padded(text, strlen(text) + 1);
}

static void serve(const char *expected_body, int status)
{
	const char *body = server_receive(&server);

	cr_assert_str_eq(body, expected_body);
	server_answer(&server, status, "", "");
}

static void on_flushed(void *context, const char *failure)
{
	struct flush *flush = context;

	snprintf(flush->failure, sizeof flush->failure, "%s", failure ? failure : "delivered");
	sem_post(&flush->done);
}

static void begin_flush(struct flush *flush, uint64_t timeout_ns)
{
	sem_init(&flush->done, 0, 0);
	shipper_flush(shipper, clock_ns(CLOCK_MONOTONIC) + timeout_ns, on_flushed, flush);
}

static void wait_for(sem_t *semaphore)
{
	cr_assert_eq(sem_timedwait(semaphore, &(struct timespec){.tv_sec = time(NULL) + 60}), 0);
}

static void expect_flush(uint64_t timeout_ns, const char *outcome)
{
	static struct flush flush;

	begin_flush(&flush, timeout_ns);
	wait_for(&flush.done);
	cr_assert_not_null(strstr(flush.failure, outcome), "got: %s", flush.failure);
}

static void capture_log(void)
{
	log_set_level(LOG_WARNING);
	dup2(log_fd, STDERR_FILENO);
}

static int times_logged(const char *text)
{
	char log[8192] = "";
	int count = 0;

	cr_assert_geq(pread(log_fd, log, sizeof log - 1, 0), 0);
	for (const char *at = log; (at = strstr(at, text)); at++)
		count++;
	return count;
}

Test(shipper, requests_go_in_order_over_one_connection)
{
	start();
	expect_flush(LONG_NS, "delivered");
	submit("first");
	submit("second");
	serve("first", 200);
	serve("second", 200);
	expect_flush(LONG_NS, "delivered");
	cr_assert_eq(server.connection_count, 1);
}

Test(shipper, a_failed_request_is_sent_again_ahead_of_later_ones_and_logged_once)
{
	capture_log();
	start();
	submit("first");
	submit("second");
	serve("first", 503);
	serve("first", 503);
	serve("first", 200);
	serve("second", 200);
	expect_flush(LONG_NS, "delivered");
	cr_assert_eq(times_logged("answered 503"), 1);
}

Test(shipper, the_others_go_ahead_of_a_request_that_keeps_failing_and_it_is_not_lost)
{
	capture_log();
	start();
	submit_padded("large", 2000);
	submit_padded("another large", 1000);
	submit("small");
	submit("small too");
	for (int i = 0; i < 3; i++)
		serve("large", 429);
	serve("small", 200);
	serve("large", 429);
	serve("small too", 200);
	serve("another large", 200);
	serve("large", 429);
	serve("large", 200);
	expect_flush(LONG_NS, "delivered");
	cr_assert_eq(times_logged("takes other profiles, but not one of 2000 bytes"), 1);
}

Test(shipper, a_refusal_drops_one_request_and_fails_only_the_next_flush)
{
	capture_log();
	start();
	submit("bad");
	submit("good");
	server_receive(&server);
	server_answer(&server, 400, "", "{\"code\":\"x\",\"message\":\"too \\u001b[1mold\\n\"}");
	serve("good", 200);
	expect_flush(LONG_NS, "the server answered 400: too \\x1b[1mold");
	expect_flush(LONG_NS, "delivered");
	stop();
	cr_assert_eq(times_logged("1 profile (1.00s of CPU time) did not reach"), 1);
}

Test(shipper, a_huge_answer_is_cut_and_keeps_no_part_of_a_secret)
{
	static char answer[200000];
	struct flush flush;

	capture_log();
	settings.auth_token = "SECRET-TOKEN-1";
	for (size_t at = 0; at + 20 < sizeof answer; at += 15)
		snprintf(answer + at, 16, "%s ", settings.auth_token);
	start();
	submit("body");
	server_receive(&server);
	server_answer(&server, 403, "", answer);
	begin_flush(&flush, LONG_NS);
	wait_for(&flush.done);
	cr_assert_not_null(strstr(flush.failure, "403"));
	cr_assert_null(strstr(flush.failure, "SE"), "%s", flush.failure);
}

Test(shipper, a_flush_waits_for_earlier_requests_only)
{
	struct flush flush;

	capture_log();
	start();
	submit("earlier");
	begin_flush(&flush, LONG_NS);
	submit("later");
	serve("earlier", 200);
	wait_for(&flush.done);
	cr_assert_str_eq(flush.failure, "delivered");
}

Test(shipper, a_flush_ends_at_its_deadline_and_the_request_goes_on)
{
	start();
	submit("slow");
	server_receive(&server);
	expect_flush(20 * NS_PER_MS, "did not answer in time");
	server_answer(&server, 200, "", "");
	expect_flush(LONG_NS, "delivered");
}

Test(shipper, an_attempt_that_times_out_is_made_again)
{
	capture_log();
	settings.push_timeout_ns = 100 * NS_PER_MS;
	start();
	submit("body");
	server_receive(&server);
	server_receive(&server);
	cr_assert_str_eq(server.body, "body");
	cr_assert_geq(server.connection_count, 2);
}

Test(shipper, freeing_in_mid_request_answers_the_open_flush_once)
{
	struct flush flush;

	capture_log();
	start();
	submit("never answered");
	server_receive(&server);
	begin_flush(&flush, LONG_NS);
	stop();
	cr_assert_eq(sem_trywait(&flush.done), 0);
	cr_assert_eq(sem_trywait(&flush.done), -1);
	cr_assert_str_neq(flush.failure, "delivered");
}

Test(shipper, past_the_bound_the_oldest_are_dropped_counted_and_reported_once)
{
	static const char *const bodies[] = {"a", "b", "c", "d", "e", "f"};

	capture_log();
	start();
	submit("in flight");
	server_receive(&server);
	for (size_t i = 0; i < 6; i++)
		submit_padded(bodies[i], BACKLOG_MAX_MEMORY_BYTES / 4);
	expect_flush(0, "did not answer");
	server_answer(&server, 200, "", "");
	for (size_t i = 3; i < 6; i++)
		serve(bodies[i], 200);
	expect_flush(LONG_NS, "");
	stop();
	cr_assert_eq(times_logged("dropping the oldest"), 1);
	cr_assert_eq(times_logged("3 profiles (3.00s of CPU time) did not reach"), 1);
}

static sem_t look_up_began;

/* Simulates a name server that never answers. Numeric addresses don't come here. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
		struct addrinfo **out)
{
	(void)name, (void)service, (void)hints, (void)out;
	sem_post(&look_up_began);
	for (;;)
		pause();
}

Test(shipper, a_stuck_name_look_up_delays_neither_a_flush_nor_the_end)
{
	capture_log();
	sem_init(&look_up_began, 0, 0);
	settings.server = "http://stuck.invalid";
	start();
	submit("body");
	wait_for(&look_up_began);
	expect_flush(20 * NS_PER_MS, "did not answer in time");
	stop();
	cr_assert_eq(times_logged("did not reach"), 1);
}

static void *answer_probe(void *status)
{
	server_receive(&server);
	server_answer(&server, *(int *)status, "", "");
	return NULL;
}

static int probe(int status, struct error *error)
{
	pthread_t thread;

	cr_assert_eq(pthread_create(&thread, NULL, answer_probe, &status), 0);
	int result = shipper_probe(&settings, error);
	pthread_join(thread, NULL);
	return result;
}

Test(shipper, a_probe_makes_one_attempt_and_names_the_cause)
{
	struct error error;

	cr_assert_eq(probe(200, &error), 0);
	cr_assert_eq(probe(401, &error), -EREMOTEIO);
	cr_assert_str_eq(error.text,
			 "the server answered 401 (check the credentials and the tenant)");
	cr_assert_eq(probe(503, &error), -EREMOTEIO);
	shutdown(server.listener, SHUT_RDWR);
	cr_assert_eq(shipper_probe(&settings, &error), -EHOSTUNREACH);
}
