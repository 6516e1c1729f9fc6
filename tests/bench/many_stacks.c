/* many_stacks FOLDER STACKS TAGS: leaves a ring with that many distinct stacks and tag values. */
#include "shm/base/clock.h"
#include "shm/ring/tag_bytes.h"
#include "shm/ring/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#define DEPTH 20
#define LANES 128

static int write_sample(struct segment_writer *writer, unsigned long stack, unsigned long tag)
{
	static uint32_t rotation;
	uint64_t frames[DEPTH];
	char text[32];
	uint8_t tags[sizeof(struct tag_header) + sizeof text];
	int size = snprintf(text, sizeof text, "k%lu", tag);
	struct tag_header header = {TAG_TEXT, 1, (uint16_t)(size - 1)};

	memcpy(tags, &header, sizeof header);
	memcpy(tags + sizeof header, text, (size_t)size);
	for (unsigned level = 0; level < DEPTH; level++)
		frames[level] = frame_make(1, 16 * (64UL * level + (stack >> level & 63)));
	return writer_append(writer,
			     &(struct writer_record){
				     .type = RECORD_CPU,
				     .frame_count = DEPTH,
				     .tag_bytes = (uint16_t)(sizeof header + (size_t)size),
				     .time_ns = clock_ns(CLOCK_REALTIME),
				     .weight = 10 * NS_PER_MS,
				     .frames = frames,
				     .tags = tags,
			     },
			     &rotation);
}

int main(int argc, char **argv)
{
	struct segment_identity identity = {.app = "many", .max_depth = DEPTH};
	struct module_entry module = {.end = 1 << 20};
	struct segment_writer writer;

	if (argc != 4 || getrandom(identity.id, sizeof identity.id, 0) < 0)
		return 2;
	unsigned long stacks = strtoul(argv[2], NULL, 10);
	unsigned long tags = strtoul(argv[3], NULL, 10);
	struct writer_config config = {.folder = argv[1],
				       .identity = &identity,
				       .period_ns = 10 * NS_PER_MS,
				       .lane_bytes = WRITER_LANE_BYTES,
				       .lane_capacity = LANES,
				       .lanes = LANES};
	if (!stacks || !tags || writer_create(&writer, &config) < 0 ||
	    writer_publish_module(&writer, 1, 0, &module) < 0)
		return 1;
	for (unsigned long i = 0; i < stacks || i < tags; i++)
		if (write_sample(&writer, i % stacks, i % tags) < 0)
			return 1;
	return 0;
}
