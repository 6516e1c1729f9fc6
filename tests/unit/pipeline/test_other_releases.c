/* Files whose profile types are more, or fewer, than ours. */
#include "exporter/base/log.h"
#include "exporter/capture/chunk.h"
#include "exporter/sink/capture_writer.h"
#include "exporter/source/files/file_source.h"
#include "tests/unit/pipeline/fixture.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define LATER_TYPE 20
#define LATER_CHUNK_KIND 1000

static void set_up(void)
{
	fixture_init();
	log_set_level(LOG_WARNING);
	cr_assert_eq(log_open_file(fixture_path("log")), 0);
}

TestSuite(other_releases, .init = set_up, .fini = fixture_fini, .timeout = 120);

static size_t read_file(const char *name, void *bytes, size_t capacity)
{
	int fd = open(fixture_path(name), O_RDONLY | O_CLOEXEC);
	ssize_t size = read(fd, bytes, capacity);

	close(fd);
	cr_assert_geq(size, 0);
	return (size_t)size;
}

static int times_logged(const char *text)
{
	char log[4096] = "";
	int count = 0;

	read_file("log", log, sizeof log - 1);
	for (const char *at = log; (at = strstr(at, text)); at++)
		count++;
	return count;
}

Test(other_releases, a_lane_of_a_later_type_is_skipped_with_one_warning)
{
	struct segment_identity identity = identity_of("app", 7);
	struct writer_record later = {.type = RECORD_WALL, .weight = 5 * MS};

	identity.profiles = SEGMENT_PROFILE_CPU | SEGMENT_PROFILE_WALL;

	struct segment_writer writer = ring_create(&identity);
	cr_assert_eq(writer_append(&writer, &later, &(uint32_t){0}), 0);
	writer.heads[writer.pooled_lanes[writer_pool(&writer, RECORD_WALL)->first]].type =
		LATER_TYPE;
	for (uint64_t round = 1; round <= 2; round++) {
		ring_add(&writer, MS, 0);
		fixture_complete();
		cr_assert_eq(fixture.window->weights[PROFILE_CPU], round * MS);
	}
	cr_assert_eq(fixture.window->weights[PROFILE_WALL], 0);
	cr_assert_eq(ring_folder_status(fixture.rings)->set_aside, 0);
	cr_assert_eq(times_logged("app (pid 7) has records from a newer ringprof"), 1);
	writer_close(&writer);
}

/* Three samples of 1, 2 and 4 ms. The second is of a later type, and so is a chunk before them. */
static void write_later_capture(const char *path)
{
	struct segment_identity identity = identity_of("app", 7);
	struct host host = {1, &identity, PERIOD_NS, .modules = &(struct module_table){}};
	struct capture_writer writer = {0};
	struct buffer payload = {0};

	cr_assert_eq(capture_writer_create(&writer, path, 0600), 0);
	buffer_append(&payload, "later", 5);
	chunk_pack((struct chunk_header){.kind = LATER_CHUNK_KIND}, &payload, &writer.batch.chunks);
	buffer_fini(&payload);
	for (uint32_t i = 0; i < 3; i++) {
		struct event event = {EVENT_SAMPLE,
				      PROFILE_CPU,
				      &host,
				      .since_ns = (i + 1) * MS,
				      .time_ns = (i + 1) * MS,
				      .lane = i,
				      .size = {1, MS << i},
				      .weight = MS << i,
				      .stack = &(struct event_stack){0}};

		sinks_emit(ONLY_SINK(&writer.sink), &event);
	}
	writer.batch.items[1].type = LATER_TYPE;
	cr_assert_eq(capture_writer_finish(&writer), 0);
}

Test(other_releases, a_captures_later_types_and_chunks_are_skipped_and_are_no_damage)
{
	char *path = strdup(fixture_path("later.rcap"));
	struct replay_inputs inputs;
	struct error error;

	write_later_capture(path);
	cr_assert_eq(replay_inputs_open(&inputs, &path, 1, &error), 0, "%s", error.text);
	cr_assert_eq(file_source_emit(&(struct file_source){&inputs, .range = TIME_RANGE_ALL},
				      ONLY_SINK(&fixture_sink), &error),
		     0);
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 5 * MS);
	cr_assert_eq(inputs.items[0].damage.bytes + inputs.items[0].damage.samples, 0);
	cr_assert_eq(times_logged("skipped 1 events of a profile type from a newer ringprof"), 1);
	cr_assert_eq(times_logged("has 1 chunks from a newer ringprof"), 1);
	replay_inputs_fini(&inputs);
	free(path);
}

/* The layout is that of the release with four types, so this still holds once there are more. */
Test(other_releases, a_checkpoint_of_four_types_opens_whole)
{
	struct {
		char magic[8];
		uint64_t hash;
		uint64_t summary[1 + 4];
		struct {
			char name[8];
			uint8_t id[SEGMENT_ID_BYTES];
			uint64_t cpu[3];
			struct lane_totals dropped[3];
			uint64_t unsampled_ns;
			uint64_t dumped[2];
			uint16_t has_start, has_final_heap;
			uint32_t lanes;
			struct lane_cursor cursor;
		} ring;
	} file = {{'R', 'P', 'C', 'H', 'E', 'C', 'K', '2'},
		  .summary = {99, 1, 2, 3, 4},
		  .ring = {"ab.ring", .dropped[2] = {5, 6}, .unsampled_ns = 7, .lanes = 1,
			   .cursor.records = 8}};
	struct checkpoint checkpoint;
	struct ring_progress progress;
	const char *name;
	size_t offset = 0;

	file.hash = XXH3_64bits_withSeed(&file.ring, sizeof file.ring,
					 XXH3_64bits(file.summary, sizeof file.summary));
	fixture_write_file(CHECKPOINT_NAME, &file, sizeof file);
	cr_assert_eq(checkpoint_load(&checkpoint, fixture.fd), 0);
	cr_assert(checkpoint.summary.window_end_ns == 99 &&
		  checkpoint.summary.weights[PROFILE_INUSE] == 4);
	cr_assert(checkpoint_next(&checkpoint, &offset, &name, &progress));
	cr_assert_str_eq(name, "ab.ring");
	cr_assert_eq(progress.totals.dropped[PROFILE_ALLOC].weight, 6);
	cr_assert(progress.totals.unsampled_ns == 7 && progress.cursors[0].records == 8);
	cr_assert_eq(offset, checkpoint.rings.size);
	free(progress.cursors);
	checkpoint_fini(&checkpoint);
}
