#include "exporter/replay/copies.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/capture/event_chunk.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_BYTES ((size_t)4 << 20)

struct replay_copy {
	const char *path;
	struct capture_writer writer;
	struct event_batch batch;
};

void replay_copies_open(struct replay_copies *copies, const struct setting_list *outputs,
			struct symbolizer *symbolizer, struct rules *rules)
{
	copies->items = memory_zeroed(outputs->count, sizeof *copies->items);
	for (size_t i = 0; i < outputs->count; i++) {
		if (!capture_is_output(outputs->items[i]))
			continue;

		struct replay_copy *copy = &copies->items[copies->count++];
		copy->path = outputs->items[i];
		copy->writer.symbolizer = symbolizer;
		copy->writer.rules = rules;
		capture_writer_create(&copy->writer, copy->path, 0666);
	}
}

static void write_if_full(struct replay_copy *copy)
{
	if (event_batch_bytes(&copy->batch) > BATCH_BYTES)
		capture_writer_add(&copy->writer, &copy->batch);
}

bool replay_copies_add(struct replay_copies *copies, struct sample_decoder *decoder,
		       const struct decoded_event *event, uint64_t shift_ns)
{
	struct tap_event tapped = event->tapped;
	struct reader_record record;
	bool is_record = tapped.kind == TAP_RECORD;
	bool whole = !is_record || sample_decoder_record(decoder, event, &record);

	tapped.since_ns += shift_ns;
	tapped.time_ns += shift_ns;
	if (!event->thread->process->serial)
		tapped.lane = TAP_LANE_UNNUMBERED;
	for (size_t i = 0; i < copies->count; i++) {
		event_batch_add(&copies->items[i].batch, sample_decoder_source(decoder, event),
				&tapped, is_record ? &record : NULL);
		write_if_full(&copies->items[i]);
	}
	return whole;
}

void replay_copies_add_memory(struct replay_copies *copies, const struct segment_identity *identity,
			      struct memory_reading *reading, uint64_t shift_ns)
{
	for (size_t group = 0; group < MEMORY_GROUP_COUNT; group++)
		if (reading->groups[group].time_ns)
			reading->groups[group].time_ns += shift_ns;
	for (size_t i = 0; i < copies->count; i++) {
		memory_chunk_pack(identity, reading, &copies->items[i].batch.readings);
		write_if_full(&copies->items[i]);
	}
}

int replay_copies_finish(struct replay_copies *copies, int result, bool quiet, struct error *error)
{
	int failure = 0;

	for (size_t i = 0; i < copies->count; i++) {
		struct replay_copy *copy = &copies->items[i];

		if (result < 0)
			copy->writer.error = result;
		capture_writer_add(&copy->writer, &copy->batch);

		int own = capture_writer_finish(&copy->writer);
		if (own == 0 && !quiet)
			log_result("wrote %s", copy->path);
		if (own == 0 || result < 0)
			continue;
		/* `error` holds only one failure, and the server's may be there already. */
		if (*error->text)
			log_result("%s", error->text);
		failure =
			error_set(error, own, "can't write %.300s: %s", copy->path, strerror(-own));
	}
	free(copies->items);
	return failure;
}
