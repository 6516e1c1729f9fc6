#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/ship/schedule.h"
#include "shm/session/session.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* These values describe spool-v1.window, a fixture that never changes. */
#define FOLDER_ID 42
#define CHECKPOINT "cursors"
#define FIXTURE_BYTES 440
#define MARKS_OFF (320 + 3 * 32)
static const char *const bodies[] = {"sent", "first", "later"};

static struct settings settings = {
	.server = "http://localhost:4040",
	.tenant = "team-a",
	.spool_max_bytes = 1 << 20,
	.spool_max_age_ns = UINT64_MAX,
};
static char folder[] = "/tmp/ringprof-spool-XXXXXX";
static uint8_t fixture[FIXTURE_BYTES];

static void set_up(void)
{
	int fd = open(SPOOL_FIXTURE, O_RDONLY);

	cr_assert_eq(whole_read(fd, fixture, sizeof fixture, 0), 0);
	close(fd);
	cr_assert_not_null(mkdtemp(folder));
	log_set_level(LOG_OFF);
}

static void tear_down(void)
{
	session_remove(folder);
}

TestSuite(spool, .init = set_up, .fini = tear_down);

static struct spool *open_spool(void)
{
	struct spool *spool;

	cr_assert_eq(spool_open(open(folder, O_RDONLY), folder, &settings, FOLDER_ID, &spool), 0);
	spool->outlives_exporter = true;
	return spool;
}

static void deliver_one(size_t expected)
{
	struct spool *spool = open_spool();
	struct backlog *backlog;

	cr_assert_eq(spool->found_checkpoint.size, strlen(CHECKPOINT));
	cr_assert_arr_eq(spool->found_checkpoint.bytes, CHECKPOINT, strlen(CHECKPOINT));
	backlog = backlog_new(&settings, spool, NULL);

	struct backlog_entry first;
	cr_assert_eq(schedule_next(&(struct schedule){0}, backlog, 0, &first), 0);

	const struct request *request = backlog_begin_attempt(backlog, first);
	cr_assert_not_null(request);
	cr_assert_eq(request->time_ns, 1000 + expected);
	cr_assert_eq(request->weight, 10 * (expected + 1));
	cr_assert_eq(request->body_bytes, strlen(bodies[expected]));
	cr_assert_arr_eq(request->body, bodies[expected], request->body_bytes);
	backlog_note_delivered(backlog);
	backlog_free(backlog);
	spool_close(spool);
}

Test(spool, a_file_of_version_1_is_sent_across_restarts_with_no_request_twice)
{
	const char *name = "0000000000000007.window";

	cr_assert_eq(chdir(folder), 0);
	int fd = open(name, O_WRONLY | O_CREAT, 0600);
	cr_assert_eq(whole_write(fd, fixture, sizeof fixture, 0), 0);
	close(fd);
	deliver_one(1);
	deliver_one(2);
	cr_assert_eq(access(name, F_OK), -1);
}

/* Commits a window with one request of each type, and two of types that we don't know. */
static void commit_known_and_later_types(void)
{
	struct spool *spool = open_spool();
	struct batch *batch = batch_new();

	for (uint32_t i = 0; i < PROFILE_TYPE_COUNT + 2; i++) {
		struct request *request = memory_zeroed(1, sizeof *request + 1);

		*request = (struct request){.type = i <= PROFILE_TYPE_COUNT ? i : UINT32_MAX,
					    .body_bytes = 1};
		request->body[0] = (uint8_t)i;
		batch_add(batch, request);
	}
	cr_assert_eq(spool_commit(spool, batch, &(struct buffer){0}), 0);
	batch_free(batch);
	spool_close(spool);
}

Test(spool, requests_of_a_type_from_a_later_release_are_sent_and_counted)
{
	struct delivery *delivery = &(struct delivery){.lock = PTHREAD_MUTEX_INITIALIZER};
	struct delivery_counters counters;
	struct log_problem problem;

	commit_known_and_later_types();

	struct spool *spool = open_spool();
	struct backlog *backlog = backlog_new(&settings, spool, delivery);
	for (size_t i = 0; i < PROFILE_TYPE_COUNT + 2; i++) {
		struct backlog_entry next;

		cr_assert_eq(schedule_next(&(struct schedule){0}, backlog, 0, &next), 0);
		cr_assert_eq(backlog_begin_attempt(backlog, next)->body[0], i);
		backlog_note_delivered(backlog);
	}
	backlog_free(backlog);
	spool_close(spool);

	delivery_read(delivery, &counters);
	cr_assert_eq(counters.delivered.requests, PROFILE_TYPE_COUNT + 2);
	cr_assert_eq(counters.delivered.by_series[PROFILE_CPU], 1);
	cr_assert_eq(counters.delivered.by_series[PROFILE_TYPE_COUNT], 2);
	cr_assert_arr_eq(&counters.waiting, &(struct delivery_amount){0}, sizeof counters.waiting);
	cr_assert_eq(counters.dropped[DROP_DAMAGED].requests, 0);
	log_last_problem(&problem);
	cr_assert_eq(problem.time_ns, 0, "%s", problem.text);
}

Test(spool, unsent_requests_of_a_type_from_a_later_release_are_reported)
{
	struct log_problem problem;

	commit_known_and_later_types();

	struct spool *spool = open_spool();
	backlog_free(backlog_new(&settings, spool, NULL));
	spool_close(spool);

	log_last_problem(&problem);
	cr_assert(strstr(problem.text, "(0.00s of CPU time, 1 of wall time, 2 of memory, "), "%s",
		  problem.text);
	cr_assert(strstr(problem.text, "2 of a type from a newer release) did not reach"), "%s",
		  problem.text);
}

static int read_everything(const uint8_t *bytes, size_t size)
{
	struct spool_header header;
	struct buffer checkpoint = {0};
	struct batch *batch = NULL;
	int fd = memfd_create("window", 0);

	cr_assert_eq(whole_write(fd, bytes, size, 0), 0);

	int result = spool_file_read(fd, &header, &batch);
	for (size_t i = 0; result == 0 && i < batch->count; i++)
		result = spool_file_read_body(fd, batch, i);
	if (result == 0)
		result = spool_file_read_checkpoint(fd, &header, batch, &checkpoint);
	buffer_fini(&checkpoint);
	batch_free(batch);
	close(fd);
	return result;
}

Test(spool, every_cut_and_every_flipped_bit_outside_the_marks_is_noticed)
{
	cr_assert_eq(read_everything(fixture, sizeof fixture), 0);
	for (size_t at = 0; at < sizeof fixture; at++) {
		bool is_mark = at >= MARKS_OFF && at < MARKS_OFF + 3;

		cr_assert_eq(read_everything(fixture, at), -EBADMSG, "cut at %zu", at);
		for (int bit = 0; bit < 8; bit++) {
			fixture[at] ^= 1 << bit;
			cr_assert_eq(read_everything(fixture, sizeof fixture) == 0, is_mark,
				     "bit %d of byte %zu", bit, at);
			fixture[at] ^= 1 << bit;
		}
	}
}
