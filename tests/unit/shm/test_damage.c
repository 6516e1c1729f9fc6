/* Rings that are truncated, of another format or version, or corrupt. */
#include "tests/unit/shm/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 3000

TestSuite(damage, .init = ring_set_up, .fini = ring_tear_down);

static int try_open(void)
{
	struct segment_reader *reader = NULL;
	int result = reader_open(ring.fd, &reader);

	reader_close(reader);
	return result;
}

Test(damage, each_kind_of_foreign_file_has_its_own_error)
{
	ring_create();
	struct segment_header *header = ring.writer.header;

	header->optional_features = UINT32_MAX;
	cr_assert_eq(try_open(), 0);
	header->geometry.lanes_off = UINT64_MAX - 7;
	cr_assert_eq(try_open(), -EBADMSG);
	header->required_features = 1U << 31;
	cr_assert_eq(try_open(), -EPROTONOSUPPORT);
	header->required_features = 0;
	header->version++;
	cr_assert_eq(try_open(), -EPROTONOSUPPORT);
	header->magic[0] = 'X';
	cr_assert_eq(try_open(), -EILSEQ);
}

Test(damage, a_file_cut_at_any_section_is_refused)
{
	ring_create();
	const struct segment_geometry *geometry = reader_geometry(ring.reader);
	const uint64_t sizes[] = {geometry->file_bytes - 1, geometry->lanes_off,
				  geometry->heads_off, 100, 8};

	for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
		cr_assert_eq(ftruncate(ring.fd, (off_t)sizes[i]), 0);
		cr_assert_eq(try_open(), -ENODATA);
	}
	cr_assert_eq(ftruncate(ring.fd, 0), 0);
	cr_assert_eq(try_open(), -EILSEQ);
}

Test(damage, a_file_that_shrinks_under_the_reader_is_an_error_every_time)
{
	struct reader_status status;
	struct reader_module module;

	ring_create();
	ring_write(10);
	cr_assert_eq(ftruncate(ring.fd, (off_t)reader_geometry(ring.reader)->lanes_off), 0);
	cr_assert_eq(tally_drain(&ring.tally, ring.reader), -EIO);
	cr_assert_eq(ring.tally.read.records, 0);
	cr_assert_eq(ftruncate(ring.fd, 0), 0);
	cr_assert_eq(reader_status(ring.reader, &status), -EIO);
	cr_assert_eq(reader_module(ring.reader, 1, &module), -EIO);
}

static unsigned short seed[3] = {1, 2, 3};

static uint64_t below(uint64_t limit)
{
	return (uint64_t)nrand48(seed) % limit;
}

/* Picks a random aligned word from the parts of the file that are in use. */
static uint64_t *pick_word(bool spare_header)
{
	const struct segment_writer *writer = &ring.writer;
	const struct {
		void *start;
		size_t size;
	} parts[] = {
		{writer->heads, 32},
		{writer->tails, writer->lane_capacity * sizeof *writer->tails},
		{writer->lanes, (size_t)writer->lane_capacity * writer->lane_bytes},
		{writer->lanes, writer->lane_bytes},
		{writer->directory, 16},
		{writer->modules, sizeof(struct module_entry)},
		{writer->header, offsetof(struct segment_header, identity.app)},
	};
	size_t part = below(sizeof parts / sizeof *parts - spare_header);

	return (uint64_t *)parts[part].start + below(parts[part].size / 8);
}

static uint64_t corrupt(uint64_t word)
{
	const uint64_t choices[] = {
		0,
		UINT64_MAX - 7,
		word + 8,
		word - 8,
		word ^ UINT64_C(1) << below(64),
		below(1 << 20),
	};

	return choices[below(sizeof choices / sizeof *choices)];
}

static int check_bounds(void *context, const struct reader_record *record)
{
	const struct record_header *header = &record->header;
	uint64_t *bytes_delivered = context;

	if (header->frame_count > SEGMENT_MAX_DEPTH || header->size_bytes > RECORD_MAX_BYTES ||
	    sizeof *header + header->frame_count * 8UL + header->tag_bytes > header->size_bytes)
		cr_assert_fail("a record overruns itself");
	*bytes_delivered += header->size_bytes;
	return 0;
}

static void ignore_missed(void *context, uint64_t records, uint64_t weight)
{
	(void)context;
	if (records == 0 || weight > INT64_MAX)
		cr_assert_fail("an impossible gap");
}

/* Returns whether the reader found damage. Fails if anything that it delivers is out of bounds. */
static bool read_everything(void)
{
	struct segment_reader *reader;
	struct reader_status status;
	struct reader_module module;

	if (reader_open(ring.fd, &reader) < 0)
		return true;

	const struct segment_geometry *geometry = reader_geometry(reader);
	bool refused = reader_status(reader, &status) < 0 || reader_module(reader, 1, &module) < 0;
	for (uint32_t lane = 0; lane < geometry->lane_capacity; lane++) {
		uint64_t bytes = 0;
		struct reader_sink sink = {check_bounds, ignore_missed, &bytes};
		struct lane_cursor cursor = {0};
		int result = reader_drain(reader, lane, &cursor, &sink);

		if ((result != 0 && result != -EBADMSG) || bytes > geometry->lane_bytes)
			cr_assert_fail("drain gave %d after %zu bytes", result, (size_t)bytes);
		refused |= result < 0;
	}
	reader_close(reader);
	return refused;
}

Test(damage, corrupt_words_are_refused_or_read_within_bounds)
{
	int refusals = 0;

	ring_use_lanes(2);
	ring_create();
	ring_write(3 * RECORDS_PER_LAP);
	cr_assert_eq(writer_publish_module(&ring.writer, 1, 0, &(struct module_entry){.end = 1}),
		     0);
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t *words[3];
		uint64_t saved[3];
		int count = 1 + round % 3;

		for (int i = 0; i < count; i++) {
			words[i] = pick_word(false);
			saved[i] = *words[i];
			*words[i] = corrupt(saved[i]);
		}
		refusals += read_everything();
		while (count--)
			*words[count] = saved[count];
	}
	cr_assert(refusals > ROUNDS / 20 && refusals < ROUNDS, "%d refusals", refusals);
	cr_assert_not(read_everything());
}

Test(damage, corruption_never_steers_the_writer_out_of_its_lane)
{
	static const uint8_t untouched[SMALL_LANE_BYTES];
	uint8_t seen[SMALL_LANE_BYTES];

	ring.config.lane_capacity = 2;
	ring_create();

	uint8_t *second_lane = ring.writer.lanes + SMALL_LANE_BYTES;
	cr_assert_eq(own_region_grow(ring.writer.pieces[PIECE_LANES], 2UL * SMALL_LANE_BYTES), 0);
	for (int round = 0; round < ROUNDS; round++) {
		uint64_t *word = pick_word(true);

		if ((uintptr_t)word - (uintptr_t)second_lane >= SMALL_LANE_BYTES)
			*word = corrupt(*word);
		ring.writer.heads[0].claimed = 0;
		for (uint64_t number = 0; number < 20; number++)
			record_append(round + number, &ring.rotation);
	}
	cr_assert_arr_eq(second_lane, untouched, sizeof untouched);
	off_t before_lanes = (off_t)(ring.writer.header->geometry.lanes_off - sizeof seen);
	cr_assert_eq(pread(ring.fd, seen, sizeof seen, before_lanes), sizeof seen);
	cr_assert_arr_eq(seen, untouched, sizeof untouched);
}
