/* Recording to a disk that has stalled, which a full FIFO stands in for. */
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/sink/recorder.h"
#include "exporter/source/files/file_source.h"
#include "tests/unit/pipeline/fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define TAG_VALUE_BYTES 1000
#define MAX_SAMPLES (2 * RECORDER_MAX_BACKLOG_BYTES / TAG_VALUE_BYTES)

struct stalled_disk {
	int read_fd, write_fd;
	size_t filler_bytes;
	struct buffer bytes;
};

TestSuite(recorder, .init = fixture_init, .fini = fixture_fini, .timeout = 120);

static struct stalled_disk stall(const char *path)
{
	struct stalled_disk disk = {0};

	cr_assert_eq(mkfifo(path, 0600), 0);
	disk.write_fd = open(path, O_RDWR | O_NONBLOCK);
	disk.read_fd = open(path, O_RDONLY);
	while (write(disk.write_fd, "", 1) == 1)
		disk.filler_bytes++;
	return disk;
}

static void *read_to_end(void *context)
{
	struct stalled_disk *disk = context;
	char block[4096];

	for (ssize_t size; (size = read(disk->read_fd, block, sizeof block)) > 0;)
		buffer_append(&disk->bytes, block, (size_t)size);
	return NULL;
}

static bool has_warned(void)
{
	struct stat log;

	cr_assert_eq(stat(fixture_path("log"), &log), 0);
	return log.st_size > 0;
}

/* Returns how many samples it added, each of 1 ms. The last of them is the first to be lost. */
static uint64_t record_until_warned(struct recorder *recorder)
{
	struct segment_identity identity = identity_of("app", 7);
	struct host host = {1, &identity, PERIOD_NS, .modules = &(struct module_table){}};
	struct event figures = {.kind = EVENT_MEMORY_FIGURES,
				.host = &host,
				.time_ns = MS,
				.figures = &(struct memory_reading){}};
	char value[TAG_VALUE_BYTES];
	AUTO(buffer) tags = {0};
	uint64_t count = 0;

	for (; !has_warned(); count++) {
		cr_assert_lt(count, MAX_SAMPLES);
		/* Only this adds to the backlog, so the figures are the first to find it full. */
		recorder_cut(recorder, false);
		recorder_add(recorder, &figures);
		cr_assert_not(has_warned(), "dropped figures are not lost samples");

		memset(value, 'a' + (int)(count % 2), sizeof value);
		tags.size = 0;
		label_append(&tags, "key", 3, value, sizeof value);
		recorder_add(recorder,
			     &(struct event){EVENT_SAMPLE, PROFILE_CPU, &host, .since_ns = MS,
					     .time_ns = MS, .before = {count, count * MS},
					     .size = {1, MS}, .weight = MS, .tag_bytes = tags.size,
					     .tags = tags.bytes,
					     .stack = &(struct event_stack){0}});
	}
	return count;
}

static void count_event(void *count, const struct event *event)
{
	(void)event;
	++*(uint64_t *)count;
}

/* Returns how many sets of memory figures it holds. */
static uint64_t replay_into_window(const uint8_t *bytes, size_t size)
{
	uint64_t figure_count = 0;
	struct sink counter = {count_event, &figure_count, EVENT_BIT(EVENT_MEMORY_FIGURES)};
	AUTO(sinks) sinks = {0};
	AUTO_FREE char *path = strdup(fixture_path("copy.rcap"));
	struct replay_inputs inputs;
	struct error error;

	fixture_write_file("copy.rcap", bytes, size);
	cr_assert_eq(replay_inputs_open(&inputs, &path, 1, &error), 0, "%s", error.text);
	sinks_add(&sinks, &fixture_sink);
	sinks_add(&sinks, &counter);
	cr_assert_eq(file_source_emit(&(struct file_source){&inputs, .range = TIME_RANGE_ALL},
				      &sinks, &error),
		     0);
	replay_inputs_fini(&inputs);
	return figure_count;
}

Test(recorder, a_stalled_disk_turns_samples_into_lost_time_and_never_warns_of_figures)
{
	AUTO_FREE char *path = strdup(fixture_path("slow.rcap"));
	struct stalled_disk disk = stall(path);
	AUTO(settings) settings = {0};
	struct recorder *recorder;
	struct error error = {""};
	pthread_t reader;

	settings_init(&settings);
	log_set_level(LOG_WARNING);
	cr_assert_eq(log_open_file(fixture_path("log")), 0);

	struct symbol_service *symbols = symbol_service_new(&settings);
	struct recorder_config config = {&settings, .symbols = symbols, .path = path};
	cr_assert_eq(recorder_new(&config, &recorder), 0);

	uint64_t count = record_until_warned(recorder);
	cr_assert_eq(pthread_create(&reader, NULL, read_to_end, &disk), 0);
	recorder_cut(recorder, true);
	cr_assert_eq(recorder_flush(recorder, UINT64_MAX, &error), 0, "%s", error.text);
	cr_assert(recorder_free(recorder, UINT64_MAX));
	symbol_service_free(symbols);
	close(disk.write_fd);
	pthread_join(reader, NULL);
	close(disk.read_fd);

	uint64_t figure_count = replay_into_window(disk.bytes.bytes + disk.filler_bytes,
						   disk.bytes.size - disk.filler_bytes);
	buffer_fini(&disk.bytes);
	cr_assert_eq(figure_count, count - 1);
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], count * MS);
	cr_assert_eq(marker_weight(fixture.window, MARKER_LOST), MS);
}
