#include "exporter/capture/event_batch.h"
#include "exporter/base/memory.h"
#include "exporter/capture/description.h"

#include <stdlib.h>
#include <string.h>

void event_batch_fini(struct event_batch *batch)
{
	for (uint32_t id = 0; id < batch->modules.count; id++)
		module_release(
			((const struct batch_module *)interner_key(&batch->modules, id, NULL))
				->module);
	interner_fini(&batch->modules);
	interner_fini(&batch->processes);
	buffer_fini(&batch->data);
	buffer_fini(&batch->readings);
	free(batch->events);
	*batch = (struct event_batch){0};
}

size_t event_batch_bytes(const struct event_batch *batch)
{
	return batch->count * sizeof *batch->events + batch->data.size + batch->readings.size +
	       batch->processes.memory_bytes;
}

static uint32_t add_process(struct event_batch *batch, const struct source *source,
			    uint64_t period_ns)
{
	struct buffer description = {0};

	if (batch->last_source != source->serial || batch->last_period_ns != period_ns) {
		describe_process(&description, source->identity, period_ns);
		batch->last_source = source->serial;
		batch->last_period_ns = period_ns;
		batch->last_process =
			interner_add(&batch->processes, description.bytes, description.size);
		buffer_fini(&description);
	}
	return batch->last_process;
}

/* Returns the batch's number for the module, or 0 when the batch has no room. */
static uint32_t add_module(struct event_batch *batch, const struct source *source,
			   struct module *module)
{
	uint32_t count = batch->modules.count;
	struct batch_module key = {.module = module};

	if (count == UINT16_MAX)
		return 0;
	if (module_is_generated(key.module))
		memcpy(key.process_id, source->identity->id, SEGMENT_ID_BYTES);

	uint32_t index = interner_add(&batch->modules, &key, sizeof key);
	if (index == count)
		module_retain(key.module);
	return index + 1;
}

static void add_data(struct event_batch *batch, struct source *source,
		     const struct reader_record *record)
{
	size_t frame_bytes = record->header.frame_count * sizeof(uint64_t);
	size_t tag_bytes = record->header.tag_bytes;
	uint32_t number = UINT32_MAX;
	uint32_t module = 0;
	uint64_t bias = 0;

	/* Never empty, and a multiple of 8 so that the next record's frames are aligned. */
	uint8_t *data = buffer_extend(&batch->data, frame_bytes + (tag_bytes | 7) + 1);
	for (size_t i = 0; i < record->header.frame_count; i++) {
		uint64_t frame = record->frames[i];

		if (frame_module(frame) != number) {
			number = frame_module(frame);

			const struct source_module *slot = source_find_module(source, number);
			module = slot ? add_module(batch, source, slot->module) : 0;
			bias = slot ? slot->bias : 0;
		}
		frame = module ? frame_make(module, frame_address(frame) - bias) : 0;
		memcpy(data + i * sizeof frame, &frame, sizeof frame);
	}
	if (tag_bytes)
		memcpy(data + frame_bytes, record->tags, tag_bytes);
}

/* What a lane lost came before the record that follows it. */
static void date_loss(struct batch_event *loss, const struct batch_event *record)
{
	if (loss->tapped.kind != TAP_LOST || loss->process != record->process ||
	    loss->tapped.lane != record->tapped.lane || loss->tapped.type == PROFILE_INUSE)
		return;
	loss->tapped.time_ns = record->tapped.time_ns;
	if (loss->tapped.since_ns > loss->tapped.time_ns)
		loss->tapped.since_ns = loss->tapped.time_ns;
}

void event_batch_add(struct event_batch *batch, struct source *source,
		     const struct tap_event *event, const struct reader_record *record)
{
	struct batch_event added = {
		.tapped = *event,
		.data_off = batch->data.size,
		.process = add_process(batch, source, event->period_ns),
	};

	if (record) {
		added.tid = record->header.tid;
		added.frame_count = record->header.frame_count;
		added.tag_bytes = record->header.tag_bytes;
		added.flags = record->header.flags;
		add_data(batch, source, record);
		if (batch->count)
			date_loss(&batch->events[batch->count - 1], &added);
	}
	batch->events = memory_reserve(batch->events, &batch->capacity, batch->count + 1,
				       sizeof *batch->events);
	batch->events[batch->count++] = added;
}

void event_batch_add_as_lost(struct event_batch *batch, struct source *source,
			     const struct tap_event *event)
{
	uint32_t process = add_process(batch, source, event->period_ns);
	struct tap_event *sum = NULL;

	for (size_t i = batch->count; i-- > 0 && !sum;) {
		const struct tap_event *other = &batch->events[i].tapped;

		if (other->lane != TAP_LANE_UNNUMBERED)
			break;
		if (other->kind == TAP_LOST && other->type == event->type &&
		    batch->events[i].process == process &&
		    (event->type != PROFILE_INUSE || other->time_ns == event->time_ns))
			sum = &batch->events[i].tapped;
	}
	if (!sum) {
		struct tap_event first = {.kind = TAP_LOST,
					  .type = event->type,
					  .lane = TAP_LANE_UNNUMBERED,
					  .since_ns = event->since_ns,
					  .period_ns = event->period_ns};

		event_batch_add(batch, source, &first, NULL);
		sum = &batch->events[batch->count - 1].tapped;
	}
	sum->size.records += event->kind == TAP_UNSAMPLED ? 0 : event->size.records;
	sum->size.weight += event->booked_weight;
	sum->booked_weight += event->booked_weight;
	if (sum->time_ns < event->time_ns)
		sum->time_ns = event->time_ns;
}
