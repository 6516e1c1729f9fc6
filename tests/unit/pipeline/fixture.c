#include "tests/unit/pipeline/fixture.h"
#include "exporter/base/log.h"
#include "shm/ring/tag_bytes.h"
#include "shm/session/session.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

struct fixture fixture;

static void add_to_window(void *context, const struct event *event)
{
	(void)context;
	window_add(fixture.window, event);
}

const struct sink fixture_sink = {add_to_window, .kinds = EVENTS_OF_PROFILES};

static void open_folder(void)
{
	fixture.window = window_new();
	fixture.rings = ring_folder_new(fixture.fd, fixture.path, 0, NULL);
	sinks_add(ring_folder_sinks(fixture.rings), &fixture_sink);
}

void fixture_init(void)
{
	log_set_level(LOG_OFF);
	snprintf(fixture.path, sizeof fixture.path, "/tmp/ringprof-test-XXXXXX");
	cr_assert_not_null(mkdtemp(fixture.path));
	fixture.fd = open(fixture.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	open_folder();
}

void fixture_fini(void)
{
	window_free(fixture.window);
	ring_folder_free(fixture.rings);
	close(fixture.fd);
	session_remove(fixture.path);
}

const char *fixture_path(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/%s", fixture.path, name);
	return path;
}

void fixture_write_file(const char *name, const void *bytes, size_t size)
{
	int fd = open(fixture_path(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	cr_assert_eq(write(fd, bytes, size), (ssize_t)size);
	close(fd);
}

void fixture_complete(void)
{
	ring_folder_catch_up(fixture.rings, false);
}

void fixture_restart(void)
{
	struct checkpoint checkpoint = {0};

	ring_folder_save(fixture.rings, &checkpoint);
	cr_assert_eq(checkpoint_save(&checkpoint, fixture.fd), 0);
	checkpoint_fini(&checkpoint);
	ring_folder_free(fixture.rings);
	window_free(fixture.window);

	open_folder();
	cr_assert_eq(checkpoint_load(&checkpoint, fixture.fd), 0);
	ring_folder_restore(fixture.rings, &checkpoint);
	checkpoint_fini(&checkpoint);
}

struct segment_identity identity_of(const char *app, uint32_t pid)
{
	struct segment_identity identity = {
		.pid = pid,
		.start_time_ns = clock_ns(CLOCK_REALTIME),
		.max_depth = 128,
	};

	if (getrandom(identity.id, sizeof identity.id, 0) < 0)
		abort();
	snprintf(identity.app, sizeof identity.app, "%s", app);
	return identity;
}

struct segment_writer ring_create(const struct segment_identity *identity)
{
	struct writer_config config = {
		.folder = fixture.path,
		.identity = identity,
		.period_ns = PERIOD_NS,
		.lane_bytes = 2 * RECORD_MAX_BYTES,
		.lane_capacity = 4,
		.lanes = 1,
		.has_dumps = identity->profiles == SEGMENT_PROFILE_HEAP,
	};
	struct segment_writer writer;

	if (writer_create(&writer, &config) < 0)
		abort(); /* forked children come here too, and may not assert */
	return writer;
}

const char *ring_path(const struct segment_identity *identity)
{
	char name[2 * SEGMENT_ID_BYTES + sizeof SEGMENT_SUFFIX];

	for (size_t i = 0; i < SEGMENT_ID_BYTES; i++)
		snprintf(name + 2 * i, sizeof name - 2 * i, "%02x" SEGMENT_SUFFIX, identity->id[i]);
	return fixture_path(name);
}

void ring_add(struct segment_writer *writer, uint64_t weight, uint8_t flags)
{
	static uint32_t rotation;
	uint64_t frame = 0x1000;
	struct writer_record record = {
		.type = RECORD_CPU,
		.flags = flags,
		.frame_count = 1,
		.weight = weight,
		.frames = &frame,
	};

	if (writer_append(writer, &record, &rotation) < 0)
		abort();
}

uint64_t marker_weight(const struct window *window, enum marker marker)
{
	uint64_t weight = 0;

	for (uint32_t id = 0; id < window->samples.count; id++) {
		const struct sample_key *key = interner_key(&window->samples, id, NULL);

		if (*(const uint64_t *)interner_key(&window->stacks, key->stack, NULL) == marker)
			weight += window->values[id].weight;
	}
	return weight;
}

const char *labels_text(const struct label_table *table, uint32_t id)
{
	static char text[4096];
	struct tag_view tag;
	size_t size;
	size_t used = 0;
	const uint8_t *tags = label_table_get(table, id, &size);

	text[0] = '\0';
	for (size_t offset = 0; used < sizeof text && tag_next(tags, size, &offset, &tag);)
		used += (size_t)snprintf(text + used, sizeof text - used, "%s%.*s=%.*s",
					 used ? "," : "", tag.header.key_bytes, tag.key,
					 tag.header.value_bytes, tag.value);
	return text;
}
