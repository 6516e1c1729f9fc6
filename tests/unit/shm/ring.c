#include "tests/unit/shm/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_FRAMES 61
#define MAX_TAG_BYTES 37
#define FRAME_PATTERN UINT64_C(0x9e3779b97f4a7c15)

struct ring ring;
void (*ring_point_hook)(enum writer_point point);
static char scratch_folder[] = "/tmp/ringprof-test-XXXXXX";

struct record_content {
	uint64_t frames[MAX_FRAMES];
	uint8_t tags[MAX_TAG_BYTES];
};

void writer_test_point(enum writer_point point)
{
	if (ring_point_hook)
		ring_point_hook(point);
}

void ring_use_folder(const char *folder)
{
	snprintf(ring.folder, sizeof ring.folder, "%s", folder);
	snprintf(ring.path, sizeof ring.path, "%s/ab%030d" SEGMENT_SUFFIX, folder, 0);
}

void ring_use_lanes(uint32_t lanes)
{
	ring.config.lanes = lanes;
	ring.config.lane_capacity = lanes;
}

void ring_set_up(void)
{
	ring = (struct ring){
		.fd = -1,
		.identity = {.id = {0xab}, .app = "shop", .pid = 7},
		.config = {.folder = ring.folder,
			   .identity = &ring.identity,
			   .period_ns = 10000000,
			   .lane_bytes = SMALL_LANE_BYTES},
	};
	memset(strrchr(scratch_folder, '-') + 1, 'X', 6);
	cr_assert_not_null(mkdtemp(scratch_folder));
	ring_use_folder(scratch_folder);
	ring_use_lanes(1);
}

void ring_tear_down(void)
{
	ring_point_hook = NULL;
	reader_close(ring.reader);
	writer_close(&ring.writer);
	if (ring.fd >= 0)
		close(ring.fd);
	unlink(ring.path);
	rmdir(scratch_folder);
}

void ring_open_reader(void)
{
	ring.fd = open(ring.path, O_RDWR | O_CLOEXEC);
	cr_assert_eq(reader_open(ring.fd, &ring.reader), 0);
}

void ring_create(void)
{
	cr_assert_eq(writer_create(&ring.writer, &ring.config), 0);
	ring_open_reader();
}

uint64_t record_weight(uint64_t number)
{
	return 1000 + number % 977;
}

static struct writer_record make_record(uint64_t number, struct record_content *content)
{
	for (size_t i = 0; i < MAX_FRAMES; i++)
		content->frames[i] = (number * MAX_FRAMES + i) * FRAME_PATTERN;
	for (size_t i = 0; i < MAX_TAG_BYTES; i++)
		content->tags[i] = (uint8_t)(number + i);
	return (struct writer_record){
		.type = RECORD_CPU,
		.flags = (uint8_t)number,
		.tid = (uint32_t)~number,
		.time_ns = number,
		.weight = record_weight(number),
		.frame_count = number % MAX_FRAMES,
		.tag_bytes = number % MAX_TAG_BYTES,
		.frames = content->frames,
		.tags = content->tags,
	};
}

int record_append(uint64_t number, uint32_t *rotation)
{
	struct record_content content;
	struct writer_record record = make_record(number, &content);

	return writer_append(&ring.writer, &record, rotation);
}

void ring_write(uint64_t count)
{
	int failures = 0;

	while (count--) {
		uint64_t number = ring.written.records++;

		ring.written.weight += record_weight(number);
		failures += record_append(number, &ring.rotation) != 0;
	}
	cr_assert_eq(failures, 0);
}

static int count_record(void *context, const struct reader_record *record)
{
	struct tally *tally = context;
	const struct record_header *header = &record->header;
	struct record_content content;
	struct writer_record sent = make_record(header->time_ns, &content);

	tally->torn += header->type != sent.type || header->flags != sent.flags ||
		       header->tid != sent.tid || header->weight != sent.weight ||
		       header->frame_count != sent.frame_count ||
		       header->tag_bytes != sent.tag_bytes ||
		       memcmp(record->frames, sent.frames, sent.frame_count * 8UL) != 0 ||
		       memcmp(record->tags, sent.tags, sent.tag_bytes) != 0;
	tally->read.records++;
	tally->read.weight += header->weight;
	if (header->time_ns > tally->newest)
		tally->newest = header->time_ns;
	return 0;
}

static void count_missed(void *context, uint64_t records, uint64_t weight)
{
	struct tally *tally = context;

	tally->missed.records += records;
	tally->missed.weight += weight;
}

struct reader_sink tally_sink(struct tally *tally)
{
	return (struct reader_sink){count_record, count_missed, tally};
}

int tally_drain(struct tally *tally, struct segment_reader *reader)
{
	struct reader_sink sink = tally_sink(tally);
	struct reader_status status;
	int error = reader_status(reader, &status);

	for (uint32_t lane = 0; !error && lane < status.lanes && lane < RING_MAX_LANES; lane++)
		error = reader_drain(reader, lane, &tally->cursors[lane], &sink);
	return error;
}

void ring_expect_balance(void)
{
	const struct tally *tally = &ring.tally;
	struct reader_status status;

	cr_assert_eq(tally_drain(&ring.tally, ring.reader), 0);
	cr_assert_eq(reader_status(ring.reader, &status), 0);
	cr_assert_eq(tally->torn, 0);

	uint64_t dropped = status.counters[COUNTER_DROPPED_RECORDS];
	cr_assert_eq(ring.written.records, tally->read.records + tally->missed.records + dropped,
		     "written %" PRIu64 ", read %" PRIu64 ", missed %" PRIu64 ", dropped %" PRIu64,
		     ring.written.records, tally->read.records, tally->missed.records, dropped);
	cr_assert_eq(ring.written.weight, tally->read.weight + tally->missed.weight +
						  status.counters[COUNTER_DROPPED_CPU_NS]);
}

pid_t fork_child(void)
{
	pid_t child = fork();

	if (child == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	else
		cr_assert_gt(child, 0);
	return child;
}

int wait_for_child(pid_t child, int options)
{
	int status;

	cr_assert_eq(TEMP_FAILURE_RETRY(waitpid(child, &status, options)), child);
	return status;
}
