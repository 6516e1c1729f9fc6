/*
 * made-capture FILE SAMPLES STACKS RATE: writes a capture of known contents. Each sample weighs
 * 1 ms and has 32 frames in a module that exists nowhere, named f0 to f999. They start at Unix time
 * 1,700,000,000. Thread 1 with side=a and thread 2 with side=b take turns, ten samples each.
 */
#include "exporter/model/label_table.h"
#include "exporter/sink/capture_writer.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

#define DEPTH 32
#define FUNCTIONS 1000
#define BATCH_SAMPLES 10000

static void make_names(void *own_context, struct module *module, const uint64_t *addresses,
		       size_t count, symbol_callback *callback, void *context)
{
	char name[32];

	(void)own_context, (void)module;
	for (size_t i = 0; i < count; i++) {
		snprintf(name, sizeof name, "f%u", (unsigned)(addresses[i] / 16));
		callback(context, i, &(struct symbol_line){name, name, "made.c", 2, 1}, 1);
	}
}

/* The decimal digits of `stack` choose the six frames nearest the leaf. */
static void make_stack(uint64_t stack, uint64_t frames[DEPTH])
{
	for (uint64_t i = 0; i < DEPTH; i++, stack /= 10)
		frames[i] = frame_make(1, 16 * (10 * i + stack % 10));
}

int main(int argc, char **argv)
{
	struct segment_identity identity = {.id = {1}, .pid = 42, .app = "made"};
	struct module_entry entry = {
		.end = 16 * FUNCTIONS, .build_id_bytes = 4, .build_id = "made"};
	struct buffer tags[2] = {0};
	struct settings settings;
	struct module_table modules = {0};
	struct host host = {1, &identity, NS_PER_MS, .modules = &modules};
	uint64_t frames[DEPTH];

	if (argc != 5)
		return 2;
	uint64_t samples = strtoull(argv[2], NULL, 10);
	uint64_t stacks = strtoull(argv[3], NULL, 10);
	uint64_t rate = strtoull(argv[4], NULL, 10);

	settings_init(&settings);
	struct capture_writer writer = {.symbolizer = symbolizer_new_custom(make_names, NULL)};
	struct symbolizer *symbolizer = writer.symbolizer;
	capture_writer_create(&writer, argv[1], 0666);
	module_table_set(&modules, 1, module_new(MODULE_KIND_FILE, &entry, "/nowhere/made"), 0);
	label_append_text(&tags[0], "side", "a");
	label_append_text(&tags[1], "side", "b");

	for (uint64_t i = 0; i < samples; i++) {
		uint32_t side = i / 10 % 2;
		struct event event = {
			.kind = EVENT_SAMPLE,
			.host = &host,
			.before = {i, i * NS_PER_MS},
			.size = {1, NS_PER_MS},
			.weight = NS_PER_MS,
			.time_ns = 1700000000 * NS_PER_SECOND + i * NS_PER_SECOND / rate,
			.tid = side + 1,
			.tag_bytes = (uint32_t)tags[side].size,
			.tags = tags[side].bytes,
			.stack = &(struct event_stack){.depth = DEPTH, .frames = frames},
		};

		/* Hash the index, so that stacks come in no order, as a real program's do. */
		make_stack((i * UINT64_C(0x9e3779b97f4a7c15) >> 32) % stacks, frames);
		sinks_emit(ONLY_SINK(&writer.sink), &event);
		if (writer.batch.count == BATCH_SAMPLES)
			capture_writer_flush(&writer);
	}
	capture_writer_flush(&writer);
	free(tags[0].bytes);
	free(tags[1].bytes);
	module_table_fini(&modules);
	symbolizer_free(symbolizer);
	settings_fini(&settings);
	return capture_writer_finish(&writer) < 0;
}
