#include "exporter/capture/event_batch.h"
#include "exporter/base/memory.h"
#include "exporter/capture/description.h"
#include "exporter/capture/event_chunk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void event_batch_fini(struct event_batch *batch)
{
	module_map_fini(&batch->modules);
	interner_fini(&batch->processes);
	buffer_fini(&batch->data);
	buffer_fini(&batch->chunks);
	span_batch_fini(&batch->spans);
	free(batch->items);
	*batch = (struct event_batch){0};
}

size_t event_batch_bytes(const struct event_batch *batch)
{
	return batch->count * sizeof *batch->items + batch->data.size + batch->chunks.size +
	       batch->processes.memory_bytes + span_batch_bytes(&batch->spans);
}

bool event_batch_is_empty(const struct event_batch *batch)
{
	return batch->count == 0 && batch->chunks.size == 0 && batch->spans.count == 0;
}

unsigned event_batch_kinds(void)
{
	return EVENTS_IN_SAMPLE_CHUNKS | EVENTS_OF_SPANS | event_chunk_kinds();
}

static uint32_t add_process(struct event_batch *batch, const struct host *host)
{
	struct buffer description = {0};

	if (batch->last_serial != host->serial + 1 || batch->last_period_ns != host->period_ns) {
		describe_process(&description, host, host->period_ns);
		batch->last_serial = host->serial + 1;
		batch->last_period_ns = host->period_ns;
		batch->last_process =
			interner_add(&batch->processes, description.bytes, description.size);
		buffer_fini(&description);
	}
	return batch->last_process;
}

static void add_stack(struct event_batch *batch, const struct event *event,
		      struct batch_event *added)
{
	const struct event_stack *stack = event_stack(event);
	size_t frame_bytes = stack->depth * sizeof *stack->frames;
	/* Never empty, and a multiple of 8 so that the next sample's frames are aligned. */
	void *data = buffer_extend(&batch->data, frame_bytes + (event->tag_bytes | 7) + 1);

	module_map_translate(&batch->modules, event->host, stack->frames, stack->depth, data);
	if (event->tag_bytes)
		memcpy((char *)data + frame_bytes, event->tags, event->tag_bytes);
	added->tid = event->tid;
	added->depth = stack->depth;
	added->tag_bytes = (uint16_t)event->tag_bytes;
	added->flags = stack->flags;
}

/* What a lane lost came before the sample that follows it, which dates it better than a poll. */
static void date_loss(struct batch_event *loss, const struct batch_event *sample)
{
	if (loss->kind != EVENT_LOST || loss->process != sample->process ||
	    loss->lane != sample->lane || profile_type_table[loss->type].is_gauge)
		return;
	loss->time_ns = sample->time_ns;
	loss->since_ns = MIN(loss->since_ns, loss->time_ns);
}

void event_batch_add(struct event_batch *batch, const struct event *event)
{
	if (EVENT_BIT(event->kind) & EVENTS_OF_SPANS) {
		span_batch_add(&batch->spans, event, add_process(batch, event->host));
		return;
	}
	if (!(EVENT_BIT(event->kind) & EVENTS_IN_SAMPLE_CHUNKS)) {
		event_chunk_pack(event, &batch->chunks);
		return;
	}
	if (event->kind == EVENT_HOST_ENDED && event->ended.how == ENDING_NONE)
		return;

	struct batch_event added = {
		.since_ns = event->since_ns,
		.time_ns = event->time_ns,
		.before = event->before,
		.size = event->size,
		.weight = event->weight,
		.data_off = batch->data.size,
		.process = add_process(batch, event->host),
		.lane = event->lane,
		.kind = event->kind,
		.type = event->type,
	};
	if (event->kind == EVENT_HOST_ENDED) {
		added.ending = event->ended.how;
		added.exit_status = event->ended.exit_status;
	} else if (event->kind == EVENT_SAMPLE) {
		add_stack(batch, event, &added);
		if (batch->count)
			date_loss(&batch->items[batch->count - 1], &added);
	}
	*array_append(batch) = added;
}

/* Among the unnumbered events at the batch's end. */
static struct batch_event *find_loss(struct event_batch *batch, const struct event *event)
{
	uint32_t process = add_process(batch, event->host);

	for (size_t i = batch->count; i-- > 0 && batch->items[i].lane == LANE_UNNUMBERED;) {
		struct batch_event *other = &batch->items[i];

		if (other->kind == EVENT_LOST && other->type == event->type &&
		    other->process == process &&
		    (!event_is_gauge(event) || other->time_ns == event->time_ns))
			return other;
	}
	event_batch_add(batch, &(struct event){.kind = EVENT_LOST,
					       .type = event->type,
					       .host = event->host,
					       .lane = LANE_UNNUMBERED,
					       .since_ns = event->since_ns});
	return &batch->items[batch->count - 1];
}

void event_batch_add_as_lost(struct event_batch *batch, const struct event *event)
{
	struct batch_event *loss = find_loss(batch, event);

	loss->size.records += event->kind == EVENT_UNSAMPLED ? 0 : event->size.records;
	loss->size.weight += event->weight;
	loss->weight += event->weight;
	loss->time_ns = MAX(loss->time_ns, event->time_ns);
}

void event_batch_pack_others(const struct event_batch *batch, const struct rules *rules,
			     struct buffer *out)
{
	buffer_append(out, batch->chunks.bytes, batch->chunks.size);
	span_encode(&batch->spans, &batch->processes, rules, out);
}
