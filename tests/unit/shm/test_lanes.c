/* Writing and reading: capacity, overwriting, and the count of what was missed. */
#include "tests/unit/shm/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

TestSuite(lanes, .init = ring_set_up, .fini = ring_tear_down);

static const uint64_t blank_frames[RECORD_MAX_BYTES / 8];

static int append_blank(uint16_t frame_count, uint16_t tag_bytes)
{
	struct writer_record record = {
		.type = RECORD_CPU,
		.weight = 5,
		.frame_count = frame_count,
		.tag_bytes = tag_bytes,
		.frames = blank_frames,
		.tags = (const uint8_t *)blank_frames,
	};

	return writer_append(&ring.writer, &record, &ring.rotation);
}

Test(lanes, a_new_ring_is_private_and_holds_its_identity)
{
	struct stat file;
	struct reader_status status;

	umask(0277);
	ring_create();
	cr_assert_eq(stat(ring.path, &file), 0);
	cr_assert_eq(file.st_mode & ALLPERMS, 0600);
	cr_assert_arr_eq(reader_identity(ring.reader), &ring.identity, sizeof ring.identity);
	cr_assert_eq(reader_status(ring.reader, &status), 0);
	cr_assert_eq(status.state, SEGMENT_RUNNING);
	cr_assert_eq(status.period_ns, ring.config.period_ns);
	ring_expect_balance();
}

Test(lanes, the_first_lanes_hold_30_seconds_of_a_busy_thread)
{
	const uint64_t samples = 30 * 100;

	ring.config.lane_bytes = WRITER_LANE_BYTES;
	ring_use_lanes(WRITER_FIRST_LANES);
	ring_create();
	for (uint64_t i = 0; i < samples; i++)
		append_blank(32, 0);
	cr_assert_eq(tally_drain(&ring.tally, ring.reader), 0);
	cr_assert_eq(ring.tally.read.records, samples);
	cr_assert_eq(ring.tally.missed.records, 0);
}

Test(lanes, a_reader_that_keeps_up_misses_nothing_over_many_wraps)
{
	ring_create();
	for (int round = 0; round < 200; round++) {
		ring_write(1 + round % 50);
		ring_expect_balance();
	}
	cr_assert_eq(ring.tally.missed.records, 0);
	cr_assert_gt(ring.tally.cursors[0].position, 20 * SMALL_LANE_BYTES);
}

Test(lanes, a_lapped_reader_counts_exactly_what_it_missed_and_gets_the_newest)
{
	ring_use_lanes(3);
	ring_create();
	for (uint64_t burst = 1; burst < 20000; burst += burst / 2 + 1) {
		ring_write(burst);
		ring_expect_balance();
		cr_assert_eq(ring.tally.newest, ring.written.records - 1);
	}
	cr_assert_gt(ring.tally.missed.records, 0);
}

Test(lanes, readers_are_independent_and_resume_from_a_cursor)
{
	struct tally late = {0};

	ring_create();
	ring_write(50);
	ring_expect_balance();
	reader_close(ring.reader);
	cr_assert_eq(reader_open(ring.fd, &ring.reader), 0);
	ring_write(20);
	reader_release_pages(ring.reader);
	ring_expect_balance();
	cr_assert_eq(tally_drain(&late, ring.reader), 0);
	cr_assert_eq(late.read.records, 70);
}

static int refuse_record(void *context, const struct reader_record *record)
{
	(void)context;
	(void)record;
	return -EAGAIN;
}

Test(lanes, a_refused_record_stays_unread_and_the_gap_before_it_counts_once)
{
	struct reader_sink sink = tally_sink(&ring.tally);

	ring_create();
	ring_write(2 * RECORDS_PER_LAP);
	sink.record = refuse_record;
	for (int i = 0; i < 2; i++)
		cr_assert_eq(reader_drain(ring.reader, 0, ring.tally.cursors, &sink), -EAGAIN);
	ring_expect_balance();
}

Test(lanes, growth_adds_history_up_to_the_cap)
{
	struct reader_status status;

	ring.config.lane_capacity = 8;
	ring_create();
	ring_write(10);
	cr_assert_eq(writer_grow(&ring.writer, RECORD_CPU, 100), 0);
	cr_assert_eq(writer_grow(&ring.writer, RECORD_CPU, 2), 0);
	cr_assert_eq(reader_status(ring.reader, &status), 0);
	cr_assert_eq(status.lanes, 8);
	ring_write(2 * RECORDS_PER_LAP);
	ring_expect_balance();
	cr_assert_eq(ring.tally.missed.records, 0);
}

Test(lanes, a_flood_of_one_type_takes_nothing_from_another)
{
	const struct writer_record flood = {.type = RECORD_ALLOC, .weight = 64, .extra_count = 999};
	struct reader_status status;
	struct tally cpu = {0};
	struct tally heap = {0};
	uint32_t rotation = 0;

	ring.identity.profiles = SEGMENT_PROFILE_CPU | SEGMENT_PROFILE_HEAP;
	ring.config.lane_capacity = 6;
	ring_create();
	ring_write(10);
	cr_assert_eq(writer_grow(&ring.writer, RECORD_ALLOC, 100), 0);
	for (int i = 0; i < 10000; i++)
		cr_assert_eq(writer_append(&ring.writer, &flood, &rotation), 0);
	cr_assert_eq(writer_append(&ring.writer,
				   &(struct writer_record){.type = RECORD_WALL, .weight = 5},
				   &rotation),
		     -EBUSY);

	cr_assert_eq(reader_status(ring.reader, &status), 0);
	cr_assert_eq(status.lanes, 1 + 3);
	cr_assert_eq(status.counters[COUNTER_DROPPED_WALL_NS], 5);
	for (uint32_t lane = 0; lane < status.lanes; lane++) {
		struct tally *tally =
			reader_lane_type(ring.reader, lane) == RECORD_ALLOC ? &heap : &cpu;
		struct reader_sink sink = tally_sink(tally);

		cr_assert_eq(reader_drain(ring.reader, lane, &tally->cursors[lane], &sink), 0);
	}
	cr_assert_eq(cpu.read.records, 10);
	cr_assert_gt(heap.missed.records, 0);
	cr_assert_eq(heap.read.records * 1000 + heap.missed.records, 10000 * 1000);
	cr_assert_eq(heap.read.weight + heap.missed.weight, 10000 * 64);
}

Test(lanes, the_writer_refuses_every_size_that_the_reader_would)
{
	const uint16_t most_tag_bytes =
		RECORD_MAX_BYTES - sizeof(struct record_header) - SEGMENT_MAX_DEPTH * 8;
	struct reader_status status;

	ring_create();
	for (int i = 0; i < 5; i++)
		cr_assert_eq(append_blank(SEGMENT_MAX_DEPTH, most_tag_bytes), 0);
	cr_assert_eq(append_blank(SEGMENT_MAX_DEPTH, most_tag_bytes + 1), -EMSGSIZE);
	cr_assert_eq(append_blank(SEGMENT_MAX_DEPTH + 1, 0), -EMSGSIZE);
	cr_assert_eq(tally_drain(&ring.tally, ring.reader), 0);
	cr_assert_eq(ring.tally.read.records + ring.tally.missed.records, 5);
	cr_assert_eq(reader_status(ring.reader, &status), 0);
	cr_assert_eq(status.counters[COUNTER_DROPPED_RECORDS], 2);
	cr_assert_eq(status.counters[COUNTER_DROPPED_CPU_NS], 10);
}

Test(lanes, a_module_is_absent_until_published)
{
	struct {
		struct module_entry entry;
		char path[8];
	} sent = {{.start = 0x1000, .end = 0x2000, .path_bytes = 7}, "/bin/sh!"};
	struct reader_module module;

	ring_create();
	cr_assert_eq(reader_module(ring.reader, 1, &module), -ENOENT);
	cr_assert_eq(writer_publish_module(&ring.writer, 1, 8192 - 8, &sent.entry), 0);
	cr_assert_eq(reader_module(ring.reader, 1, &module), 0);
	cr_assert_arr_eq(&module.entry, &sent.entry, sizeof sent.entry);
	cr_assert_str_eq(module.path, "/bin/sh");
	cr_assert_eq(writer_publish_module(&ring.writer, SEGMENT_MAX_MODULES, 0, &sent.entry),
		     -ENOSPC);
	cr_assert_eq(writer_publish_module(&ring.writer, 2, WRITER_MODULES_BYTES - 8, &sent.entry),
		     -ENOSPC);
}

#define RACERS 6
#define RECORDS_PER_RACER 60000

static _Atomic uint64_t next_number;
static _Atomic int racers_done;

static void *race(void *unused)
{
	uint32_t rotation = 0;

	for (int i = 0; i < RECORDS_PER_RACER; i++) {
		record_append(next_number++, &rotation);
		if (i == RECORDS_PER_RACER / 2)
			writer_grow(&ring.writer, RECORD_CPU, 4);
	}
	racers_done++;
	return unused;
}

Test(lanes, racing_writers_and_a_reader_balance_while_the_ring_grows)
{
	pthread_t racers[RACERS];
	int error = 0;

	ring.config.lanes = 2;
	ring.config.lane_capacity = 4;
	ring_create();
	for (int i = 0; i < RACERS; i++)
		cr_assert_eq(pthread_create(&racers[i], NULL, race, NULL), 0);
	while (racers_done < RACERS && !error)
		error = tally_drain(&ring.tally, ring.reader);
	for (int i = 0; i < RACERS; i++)
		pthread_join(racers[i], NULL);

	cr_assert_eq(error, 0);
	for (; ring.written.records < next_number; ring.written.records++)
		ring.written.weight += record_weight(ring.written.records);
	ring_expect_balance();
}
