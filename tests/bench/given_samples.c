/* given_samples FOLDER PROGRAM BUILD_ID: leaves a ring as if PROGRAM had run. Each line of the
 * input is a sample: addresses in that file, in hexadecimal. */
#include "shm/base/clock.h"
#include "shm/ring/writer.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define DEPTH 64
#define LANES 16

static int publish_program(struct segment_writer *writer, const char *path, const char *build_id)
{
	struct {
		struct module_entry entry;
		char path[PATH_MAX];
	} module = {.entry.end = 1UL << 32};
	struct module_entry *entry = &module.entry;

	entry->path_bytes = (uint16_t)strnlen(path, sizeof module.path);
	memcpy(module.path, path, entry->path_bytes);
	for (; build_id[0] && build_id[1] && entry->build_id_bytes < MODULE_BUILD_ID_BYTES;
	     build_id += 2)
		entry->build_id[entry->build_id_bytes++] =
			(uint8_t)strtoul((char[]){build_id[0], build_id[1], '\0'}, NULL, 16);
	return writer_publish_module(writer, 1, 0, entry);
}

static int write_sample(struct segment_writer *writer, char *line)
{
	static uint32_t rotation;
	uint64_t frames[DEPTH];
	struct writer_record record = {.type = RECORD_CPU,
				       .time_ns = clock_ns(CLOCK_REALTIME),
				       .weight = 10 * NS_PER_MS,
				       .frames = frames,
				       .tags = (const uint8_t *)""};

	for (uint64_t address; record.frame_count < DEPTH && (address = strtoul(line, &line, 16));)
		frames[record.frame_count++] = frame_make(1, address);
	return writer_append(writer, &record, &rotation);
}

int main(int argc, char **argv)
{
	struct segment_identity identity = {.app = "given", .max_depth = DEPTH};
	struct segment_writer writer;
	char line[DEPTH * 20];

	if (argc != 4 || getrandom(identity.id, sizeof identity.id, 0) < 0)
		return 2;
	struct writer_config config = {.folder = argv[1],
				       .identity = &identity,
				       .period_ns = 10 * NS_PER_MS,
				       .lane_bytes = WRITER_LANE_BYTES,
				       .lane_capacity = LANES,
				       .lanes = LANES};
	if (writer_create(&writer, &config) < 0 || publish_program(&writer, argv[2], argv[3]) < 0)
		return 1;
	while (fgets(line, sizeof line, stdin))
		if (write_sample(&writer, line) < 0)
			return 1;
	return 0;
}
