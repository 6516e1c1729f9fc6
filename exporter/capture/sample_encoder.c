#include "exporter/capture/sample_encoder.h"
#include "exporter/base/memory.h"
#include "exporter/capture/description.h"
#include "shm/base/clock.h"
#include "shm/ring/tag_bytes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The state that a reader of the open chunk will have, so that only changes need be written. */
struct encoding {
	struct dictionary *dictionary;
	struct buffer *out;
	const struct event_batch *batch;
	const struct rules *rules;
	struct name_requests *requests;
	uint32_t *module_ids; /* by the batch's number; 0 until used */
	struct buffer scratch;

	const struct batch_event *last; /* whose thread is in force */
	uint32_t process;
	enum profile_type type;
	uint64_t extra_count;
	uint32_t lane;
	struct lane_totals totals;
	uint64_t record_weight;
	uint64_t weight;
	uint64_t ticks;
	uint8_t flags;
	uint32_t last_frame;
	uint32_t last_node;

	/* The last stack, root first. Most samples share most of it. */
	size_t depth;
	uint64_t frames[SEGMENT_MAX_DEPTH];
	uint32_t nodes[SEGMENT_MAX_DEPTH];
};

/* Rounded to a tick, and within the range that readers accept. */
static uint64_t event_time_ns(const struct batch_event *event)
{
	uint64_t time_ns = event->time_ns & INT64_MAX;

	return time_ns - time_ns % NS_PER_TICK;
}

static uint64_t earliest_ns(const struct batch_event *events, size_t count)
{
	uint64_t time_ns = INT64_MAX;

	for (size_t i = 0; i < count; i++)
		time_ns = MIN(time_ns, event_time_ns(&events[i]));
	return time_ns;
}

struct place {
	uint64_t second;
	size_t index;
};

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	if (a->second != b->second)
		return a->second < b->second ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

void sample_sort(struct event_batch *batch)
{
	struct place *places = memory_resize(NULL, batch->count, sizeof *places);
	struct batch_event *sorted = memory_resize(NULL, batch->count, sizeof *sorted);
	uint64_t start_ns = earliest_ns(batch->items, batch->count);

	for (size_t i = 0; i < batch->count; i++)
		places[i] = (struct place){
			(event_time_ns(&batch->items[i]) - start_ns) / NS_PER_SECOND, i};
	qsort(places, batch->count, sizeof *places, compare_places);
	for (size_t i = 0; i < batch->count; i++)
		sorted[i] = batch->items[places[i].index];
	free(places);
	free(batch->items);
	batch->items = sorted;
	batch->capacity = batch->count;
}

static struct module *module_of(const struct encoding *encoding, uint64_t frame)
{
	return module_map_get(&encoding->batch->modules, frame_module(frame));
}

static uint32_t use_module(struct encoding *encoding, uint64_t frame)
{
	uint32_t *id = &encoding->module_ids[frame_module(frame)];

	if (*id == 0 && frame_module(frame)) {
		encoding->scratch.size = 0;
		describe_module(&encoding->scratch, module_of(encoding, frame));
		*id = dictionary_use_bytes(encoding->dictionary, TABLE_MODULE,
					   encoding->scratch.bytes, encoding->scratch.size);
	}
	return *id;
}

static uint32_t use_frame(struct encoding *encoding, uint64_t frame, uint64_t key)
{
	enum definition_need need;
	uint32_t id = dictionary_use(encoding->dictionary, TABLE_FRAME, &key, sizeof key, &need);

	if (need) {
		dictionary_define(encoding->dictionary, TABLE_FRAME, id, need);
		put_number(encoding->out, frame_module(key));
		put_number(encoding->out, frame_address(key));
		encoding->last_frame = id;
	}
	if (need == DEFINITION_NEW && frame_module(frame) && encoding->requests)
		name_requests_add(encoding->requests, module_of(encoding, frame),
				  frame_address(frame));
	return id;
}

static uint32_t use_node(struct encoding *encoding, uint32_t parent, uint64_t frame)
{
	uint64_t key[] = {parent, frame_make(use_module(encoding, frame), frame)};
	enum definition_need need;
	uint32_t id = dictionary_use(encoding->dictionary, TABLE_NODE, key, sizeof key, &need);

	if (need) {
		uint32_t frame_id = use_frame(encoding, frame, key[1]);

		dictionary_define(encoding->dictionary, TABLE_NODE, id, need);
		put_number(encoding->out, id - parent);
		put_number(encoding->out, frame_id == encoding->last_frame ? 0 : frame_id);
		encoding->last_node = id;
	}
	return id;
}

static uint32_t use_stack(struct encoding *encoding, const struct batch_event *event)
{
	const uint8_t *data = encoding->batch->data.bytes + event->data_off;
	uint32_t node = 0;

	for (size_t depth = 0; depth < event->depth; depth++) {
		uint64_t frame;

		memcpy(&frame, data + (event->depth - 1 - depth) * sizeof frame, sizeof frame);
		if (depth >= encoding->depth || encoding->frames[depth] != frame) {
			encoding->frames[depth] = frame;
			encoding->nodes[depth] = use_node(encoding, node, frame);
			encoding->depth = depth + 1;
		}
		node = encoding->nodes[depth];
	}
	return node;
}

static const uint8_t *tags_of(const struct encoding *encoding, const struct batch_event *event)
{
	if (event->tag_bytes == 0)
		return (const uint8_t *)"";
	return encoding->batch->data.bytes + event->data_off + event->depth * sizeof(uint64_t);
}

/* Appends the tags as the rules leave them, cut between entries to fit `max_bytes`. */
static void put_tags(const struct encoding *encoding, const uint8_t *tags, size_t size,
		     size_t max_bytes, struct buffer *out)
{
	AUTO(buffer) rewritten = {0};
	struct tag_view tag;

	if (encoding->rules) {
		rules_rewrite_tags(encoding->rules, tags, size, &rewritten);
		tags = rewritten.bytes;
		size = 0;
		for (size_t end = 0;
		     tag_next(tags, rewritten.size, &end, &tag) && end <= max_bytes;)
			size = end;
	}
	put_bytes(out, tags, size);
}

static uint32_t use_process(struct encoding *encoding, uint32_t index)
{
	struct buffer *description = &encoding->scratch;
	struct segment_identity identity;
	uint64_t period_ns;
	size_t size;
	const uint8_t *bytes = interner_key(&encoding->batch->processes, index, &size);

	process_from_description(bytes, size, &identity, &period_ns);
	description->size = 0;
	describe_process_but_tags(description, &identity, period_ns);
	put_tags(encoding, identity.tags, identity.tag_bytes, SEGMENT_TAG_BYTES, description);
	describe_process_end(description, &identity);
	return dictionary_use_bytes(encoding->dictionary, TABLE_PROCESS, description->bytes,
				    description->size);
}

static void set_thread(struct encoding *encoding, const struct batch_event *event)
{
	const struct batch_event *last = encoding->last;
	struct buffer *key = &encoding->scratch;

	if (last && last->process == event->process && last->tid == event->tid &&
	    last->tag_bytes == event->tag_bytes &&
	    memcmp(tags_of(encoding, last), tags_of(encoding, event), event->tag_bytes) == 0)
		return;

	if (!last || last->process != event->process)
		encoding->process = use_process(encoding, event->process);
	key->size = 0;
	put_number(key, encoding->process);
	put_number(key, event->tid);
	put_tags(encoding, tags_of(encoding, event), event->tag_bytes, THREAD_MAX_TAG_BYTES, key);

	uint32_t id = dictionary_use_fields(encoding->dictionary, TABLE_THREAD, key);
	put_number(encoding->out, OP_THREAD);
	put_number(encoding->out, id);
	encoding->last = event;
}

static void set_lane(struct encoding *encoding, const struct batch_event *event)
{
	if (encoding->type != event->type) {
		encoding->type = event->type;
		put_number(encoding->out, OP_TYPE);
		put_number(encoding->out, event->type);
	}
	if (encoding->lane != event->lane || encoding->totals.records != event->before.records ||
	    encoding->totals.weight != event->before.weight) {
		put_number(encoding->out, OP_LANE);
		put_number(encoding->out, event->lane);
		put_number(encoding->out, event->before.records);
		put_number(encoding->out, event->before.weight);
	}
	encoding->lane = event->lane;
	encoding->totals.records = event->before.records + event->size.records;
	encoding->totals.weight = event->before.weight + event->size.weight;
}

static void put_sample(struct encoding *encoding, const struct batch_event *event)
{
	uint32_t node = use_stack(encoding, event);

	if (encoding->record_weight != event->size.weight || encoding->weight != event->weight) {
		encoding->record_weight = event->size.weight;
		encoding->weight = event->weight;
		put_number(encoding->out, OP_WEIGHT);
		put_number(encoding->out, encoding->record_weight);
		put_number(encoding->out, encoding->record_weight - encoding->weight);
	}
	if (encoding->extra_count != event->size.records - 1) {
		encoding->extra_count = event->size.records - 1;
		put_number(encoding->out, OP_COUNT);
		put_number(encoding->out, encoding->extra_count);
	}
	if (encoding->flags != event->flags) {
		encoding->flags = event->flags;
		put_number(encoding->out, OP_FLAGS);
		put_number(encoding->out, event->flags);
	}
	put_number(encoding->out, node == encoding->last_node ? OP_SAMPLE_OF_LAST_NODE : OP_SAMPLE);
	if (node != encoding->last_node)
		put_number(encoding->out, node);
}

static void put_stackless(struct buffer *out, const struct batch_event *event)
{
	if (event->kind == EVENT_READING_END) {
		put_number(out, OP_READING_END);
		return;
	}
	if (event->kind == EVENT_HOST_ENDED) {
		put_number(out, OP_END);
		put_number(out, event->ending);
		put_number(out, event->exit_status);
		return;
	}
	/* A caveat is stored as [unsampled] of no size, which adds nothing in an older reader. */
	put_number(out, event->kind == EVENT_LOST ? OP_LOST : OP_UNSAMPLED);
	put_number(out, event->size.records);
	put_number(out, event->size.weight);
	put_number(out, event->size.weight - event->weight);
	put_number(out, event->time_ns > event->since_ns
				? (event->time_ns - event->since_ns) / NS_PER_TICK
				: 0);
}

size_t sample_encode_chunk(struct dictionary *dictionary, const struct rules *rules,
			   const struct event_batch *batch, size_t first, struct buffer *out,
			   struct name_requests *requests)
{
	struct chunk_header header = {.kind = CHUNK_SAMPLES};
	struct encoding encoding = {
		.dictionary = dictionary,
		.out = &dictionary->payload,
		.rules = rules,
		.batch = batch,
		.requests = requests,
		.module_ids = memory_zeroed(batch->modules.modules.count + 1, sizeof(uint32_t)),
	};
	uint64_t start_ns = event_time_ns(&batch->items[first]);
	uint64_t end_ns = start_ns;
	size_t next = first;

	dictionary_open_chunk(dictionary);
	do {
		const struct batch_event *event = &batch->items[next];
		uint64_t time_ns = event_time_ns(event);

		if (time_ns >= start_ns + NS_PER_SECOND || time_ns + NS_PER_SECOND <= end_ns)
			break;
		start_ns = time_ns < start_ns ? time_ns : start_ns;
		end_ns = time_ns > end_ns ? time_ns : end_ns;

		set_thread(&encoding, event);
		set_lane(&encoding, event);
		if (event->kind == EVENT_SAMPLE)
			put_sample(&encoding, event);
		else
			put_stackless(encoding.out, event);
		put_difference(encoding.out, time_ns / NS_PER_TICK - encoding.ticks);
		encoding.ticks = time_ns / NS_PER_TICK;
		header.samples += event->kind == EVENT_SAMPLE;
	} while (++next < batch->count && !dictionary_chunk_is_full(dictionary));

	header.start_ns = start_ns;
	header.span_ns = (uint32_t)(end_ns - start_ns);
	dictionary_close_chunk(dictionary, header, out);
	buffer_fini(&encoding.scratch);
	free(encoding.module_ids);
	return next;
}
