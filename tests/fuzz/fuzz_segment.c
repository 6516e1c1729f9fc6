/*
 * Fuzzes the segment reader. Rings are large and mostly zeros, so an input is not a ring but a list
 * of steps: they write records and live sites to a real one, overwrite its bytes, cut it short, and
 * read it, also from inside the reader's callback. Until a step has done damage, the counts must be
 * exact.
 */
#include "collector/base/kernel.h"
#include "collector/heap/sites.h"
#include "shm/ring/live_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LANES 2
#define LIVE_BYTES 2048
#define LIVE_BLOCKS 16
#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

enum step {
	STEP_APPEND,
	STEP_PUBLISH_MODULE,
	STEP_ALLOCATE_OR_FREE,
	STEP_OVERWRITE,
	STEP_READ,
	STEP_REOPEN,
	STEP_TRUNCATE,
	STEP_COUNT,
};

struct run {
	const uint8_t *input;
	size_t input_left;
	struct segment_writer writer;
	uint32_t rotation;
	int fd;
	struct segment_reader *reader;
	struct lane_cursor cursors[SEGMENT_MAX_LANES];
	bool damaged;
	bool truncated; /* the writer would get SIGBUS */
	bool changed_while_read;
	uint64_t written;
	uint64_t accounted; /* read or missed */
	struct {
		uint32_t site;
		struct estimate estimate; /* zeros when it is not live */
	} blocks[LIVE_BLOCKS];
	struct estimate unseen; /* the live heap, less what a visit has delivered */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static _Noreturn void fail(const char *condition)
{
	fprintf(stderr, "not true: %s\n", condition);
	abort();
}

static uint64_t take(struct run *run, size_t bytes)
{
	uint64_t value = 0;

	for (; bytes > 0 && run->input_left > 0; bytes--, run->input_left--)
		value = value << 8 | *run->input++;
	return value;
}

static void append(struct run *run)
{
	static const uint64_t frames[SEGMENT_MAX_DEPTH];
	struct writer_record record = {.type = RECORD_CPU, .weight = 1, .frames = frames};

	record.tags = (const uint8_t *)frames;
	record.frame_count = take(run, 2) % (SEGMENT_MAX_DEPTH + 1);
	record.tag_bytes = take(run, 1);
	for (uint64_t count = take(run, 1) % 32; count > 0; count--)
		run->written += writer_append(&run->writer, &record, &run->rotation) == 0;
}

static void publish_module(struct run *run)
{
	static struct reader_module module = {.entry = {.end = 1}};
	uint32_t number = 1 + take(run, 1) % 3;

	module.entry.path_bytes = take(run, 1);
	writer_publish_module(&run->writer, number, (number - 1) * 512, &module.entry);
}

static void allocate_or_free(struct run *run)
{
	__typeof__(*run->blocks) *block = &run->blocks[take(run, 1) % LIVE_BLOCKS];
	struct {
		struct live_site site;
		uint64_t rest[64];
	} site = {.site = {.frame_count = take(run, 1) % 32, .tag_bytes = take(run, 1)}};
	uint64_t checksum = live_site_checksum(&site.site);

	if (block->estimate.objects) {
		sites_debit(block->site, block->estimate);
		block->estimate = (struct estimate){0};
		return;
	}
	block->site = sites_find(&site.site, checksum);
	if (block->site == SITE_STACKLESS)
		block->site = sites_add(&site.site, checksum, 0);
	block->estimate.objects = 1 + take(run, 4);
	block->estimate.bytes = take(run, 2);
	sites_credit(block->site, block->estimate);
}

static void overwrite(struct run *run)
{
	const struct segment_writer *writer = &run->writer;
	const struct {
		void *start;
		size_t size;
	} parts[] = {
		{writer->header, offsetof(struct segment_header, identity.app)},
		{writer->heads, LANES * sizeof *writer->heads},
		{writer->tails, LANES * sizeof *writer->tails},
		{writer->lanes, (size_t)LANES * writer->lane_bytes},
		{writer->directory, 32},
		{writer->modules, 2048},
		{writer->live, LIVE_BYTES},
	};
	size_t part = take(run, 1) % (sizeof parts / sizeof *parts);
	size_t offset = take(run, 2) % parts[part].size;

	for (uint64_t left = 1 + take(run, 1) % 8; left > 0 && offset < parts[part].size; left--)
		((uint8_t *)parts[part].start)[offset++] = take(run, 1);
	run->damaged = true;
}

static void change(struct run *run, enum step step)
{
	if (run->truncated)
		return;
	if (step == STEP_APPEND) {
		append(run);
	} else if (step == STEP_PUBLISH_MODULE) {
		publish_module(run);
	} else if (step == STEP_ALLOCATE_OR_FREE) {
		allocate_or_free(run);
	} else if (step == STEP_OVERWRITE) {
		overwrite(run);
	} else if (step == STEP_TRUNCATE) {
		REQUIRE(ftruncate(run->fd, (off_t)(take(run, 3) % run->writer.file_bytes)) == 0);
		run->damaged = run->truncated = true;
	}
}

static void count_as_seen(void *context, uint64_t objects, uint64_t bytes)
{
	struct run *run = context;

	REQUIRE(objects > 0 && objects <= INT64_MAX && bytes <= INT64_MAX);
	run->unseen.objects -= objects;
	run->unseen.bytes -= bytes;
}

static int on_record(void *context, const struct reader_record *record)
{
	static uint8_t copy[RECORD_MAX_BYTES];
	struct run *run = context;
	const struct record_header *header = &record->header;

	/* The sanitizer checks both ends of these copies. */
	REQUIRE(header->frame_count <= SEGMENT_MAX_DEPTH);
	memcpy(copy, record->frames, header->frame_count * 8UL);
	memcpy(copy + header->frame_count * 8UL, record->tags, header->tag_bytes);
	REQUIRE(run->damaged || copy[0] == 0);
	if (header->type == RECORD_INUSE) {
		count_as_seen(run, 1 + (uint64_t)header->extra_count, header->weight);
	} else {
		REQUIRE(run->damaged || header->weight == 1);
		run->accounted++;
	}
	if (run->input_left > 0 && *run->input >= 0xc0) {
		run->changed_while_read = true;
		change(run, take(run, 1) % STEP_COUNT);
	}
	copy[0] = 0;
	return 0;
}

static void on_missed(void *context, uint64_t records, uint64_t weight)
{
	struct run *run = context;

	REQUIRE(records > 0 && weight <= INT64_MAX);
	REQUIRE(run->damaged || records == weight);
	run->accounted += records;
}

static void read_live(struct run *run)
{
	run->changed_while_read = false;
	run->unseen = (struct estimate){0};
	for (size_t i = 0; i < LIVE_BLOCKS; i++) {
		run->unseen.objects += run->blocks[i].estimate.objects;
		run->unseen.bytes += run->blocks[i].estimate.bytes;
	}

	int result = reader_visit_live(run->reader,
				       &(struct reader_sink){on_record, count_as_seen, run});
	REQUIRE(result == 0 ||
		(run->damaged && (result == -EBADMSG || result == -EIO || result == -ENOENT)));
	REQUIRE(run->damaged || run->changed_while_read ||
		(run->unseen.objects == 0 && run->unseen.bytes == 0));
}

static void read_all(struct run *run)
{
	struct reader_sink sink = {on_record, on_missed, run};
	struct reader_status status;
	struct reader_module module;

	if (!run->reader || reader_status(run->reader, &status) < 0) {
		REQUIRE(run->damaged);
		return;
	}
	for (uint32_t number = 0; number < 8; number++)
		if (reader_module(run->reader, number, &module) == 0)
			REQUIRE(strlen(module.path) <= MODULE_PATH_BYTES);
	run->changed_while_read = false;
	for (uint32_t lane = 0; lane < status.lanes; lane++) {
		int result = reader_drain(run->reader, lane, &run->cursors[lane], &sink);

		REQUIRE(result == 0 || (run->damaged && (result == -EBADMSG || result == -EIO)));
	}
	REQUIRE(run->damaged || run->changed_while_read || run->accounted == run->written);
	read_live(run);
}

static void reopen(struct run *run)
{
	reader_close(run->reader);
	run->reader = NULL;
	if (reader_open(run->fd, &run->reader) == 0)
		REQUIRE(strlen(reader_identity(run->reader)->app) < SEGMENT_APP_BYTES);
}

static void create(struct run *run)
{
	char folder[] = "/dev/shm/ringprof-fuzz-XXXXXX";
	char path[PATH_MAX];
	struct segment_identity identity = {0};
	struct writer_config config = {
		.folder = mkdtemp(folder),
		.identity = &identity,
		.period_ns = 1,
		.lane_bytes = 4 * RECORD_MAX_BYTES,
		.lane_capacity = LANES,
		.lanes = LANES,
		.live_bytes = LIVE_BYTES,
	};

	REQUIRE(config.folder && writer_create(&run->writer, &config) == 0);
	snprintf(path, sizeof path, "%s/%032d" SEGMENT_SUFFIX, folder, 0);
	run->fd = open(path, O_RDWR | O_CLOEXEC);
	unlink(path);
	rmdir(folder);
	sites_init(LIVE_BYTES);
	sites_relink();
	sites_mirror_to(&run->writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct run run = {.input = data, .input_left = size};

	create(&run);
	reopen(&run);
	while (run.input_left > 0) {
		enum step step = take(&run, 1) % STEP_COUNT;

		if (step == STEP_READ)
			read_all(&run);
		else if (step == STEP_REOPEN)
			reopen(&run);
		else
			change(&run, step);
	}
	read_all(&run);

	reader_close(run.reader);
	writer_close(&run.writer);
	close(run.fd);
	return 0;
}
