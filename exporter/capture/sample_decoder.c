#include "exporter/capture/sample_decoder.h"
#include "exporter/base/memory.h"
#include "exporter/capture/description.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define UNDEFINED_FRAME 0
#define DEFINED_BIT (UINT64_C(1) << 63)

/* All zeros until it is defined. */
union definition {
	void *object;   /* a process or a thread */
	uint64_t frame; /* with DEFINED_BIT */
	struct {
		uint32_t parent;
		uint32_t frame;
	} node;
};

struct sample_decoder {
	struct stored_names *book;
	uint64_t last_serial;
	struct decoded_process lost_process;
	struct decoded_thread *lost_thread;

	/* The dictionary. One source serves all its processes, which share module numbers. */
	uint64_t dictionary;
	union definition *tables[TABLE_COUNT];
	size_t capacities[TABLE_COUNT];
	size_t memory_bytes;
	struct source source;

	/* The chunk. */
	struct cursor in;
	struct definition_ids ids;
	uint64_t start_ns;
	uint64_t span_ns;
	uint64_t ticks;
	struct tap_totals totals;
	uint64_t weight;
	uint64_t booked_weight;
	uint64_t extra_count;
	uint32_t last_frame;
	uint32_t last_node;
	struct decoded_event event;

	uint64_t frames[SEGMENT_MAX_DEPTH];
};

struct sample_decoder *sample_decoder_new(struct stored_names *book)
{
	struct sample_decoder *decoder = memory_zeroed(1, sizeof *decoder);

	decoder->book = book;
	decoder->lost_thread = memory_zeroed(1, sizeof *decoder->lost_thread);
	decoder->lost_thread->process = &decoder->lost_process;
	return decoder;
}

static void forget_dictionary(struct sample_decoder *decoder)
{
	for (enum table table = 0; table < TABLE_COUNT; table++) {
		bool has_objects = table == TABLE_PROCESS || table == TABLE_THREAD;

		for (size_t id = 0; has_objects && id < decoder->capacities[table]; id++)
			free(decoder->tables[table][id].object);
		free(decoder->tables[table]);
		decoder->tables[table] = NULL;
		decoder->capacities[table] = 0;
	}
	decoder->memory_bytes = 0;
	source_fini(&decoder->source);
}

void sample_decoder_free(struct sample_decoder *decoder)
{
	if (!decoder)
		return;
	forget_dictionary(decoder);
	free(decoder->lost_thread);
	free(decoder);
}

void sample_decoder_open(struct sample_decoder *decoder, const struct chunk_header *header,
			 struct cursor payload)
{
	if (decoder->dictionary != header->dictionary)
		forget_dictionary(decoder);
	decoder->dictionary = header->dictionary;
	decoder->in = payload;
	decoder->start_ns = header->start_ns;
	decoder->span_ns = header->span_ns;
	decoder->ticks = decoder->weight = decoder->booked_weight = decoder->extra_count = 0;
	decoder->last_frame = decoder->last_node = 0;
	decoder->totals = (struct tap_totals){0};
	decoder->event = (struct decoded_event){.thread = decoder->lost_thread};
	definition_ids_take(&decoder->ids, &decoder->in);
}

static union definition look_up(const struct sample_decoder *decoder, enum table table, uint64_t id)
{
	return id < decoder->capacities[table] ? decoder->tables[table][id] : (union definition){0};
}

/* Events point to processes and threads, so the first definition stays. */
static void take_process(struct sample_decoder *decoder, union definition *definition)
{
	size_t size;
	const uint8_t *description = take_bytes(&decoder->in, DESCRIPTION_MAX_BYTES, &size);

	if (definition->object)
		return;

	struct decoded_process *process = memory_zeroed(1, sizeof *process);
	process->serial = ++decoder->last_serial;
	decoder->in.bad |= !process_from_description(description, size, &process->identity,
						     &process->period_ns);
	decoder->memory_bytes += sizeof *process;
	definition->object = process;
}

static void take_thread(struct sample_decoder *decoder, union definition *definition)
{
	struct cursor *in = &decoder->in;
	struct decoded_process *process = look_up(decoder, TABLE_PROCESS, take_number(in)).object;
	uint32_t tid = take_below(in, UINT64_C(1) << 32);
	size_t size;
	const uint8_t *tags = take_bytes(in, THREAD_MAX_TAG_BYTES, &size);
	struct decoded_thread *thread = definition->object;

	if (!thread) {
		thread = definition->object = memory_zeroed(1, sizeof *thread + size);
		thread->tid = tid;
		thread->tag_bytes = size;
		memcpy(thread->tags, tags, size);
		decoder->memory_bytes += sizeof *thread + size;
	} else if (thread->process != &decoder->lost_process) {
		return;
	}
	thread->process = process ? process : &decoder->lost_process;
	thread->serial = ++decoder->last_serial;
	thread->mark = 0;
}

static void take_module(struct sample_decoder *decoder, uint32_t id)
{
	size_t size;
	const uint8_t *description = take_bytes(&decoder->in, DESCRIPTION_MAX_BYTES, &size);
	struct module *module = stored_names_module(decoder->book, description, size);

	decoder->in.bad |= !module;
	if (module && !source_module(&decoder->source, id))
		source_set_module(&decoder->source, id, module_retain(module), 0);
}

static void take_definition(struct sample_decoder *decoder, unsigned operation)
{
	struct cursor *in = &decoder->in;
	enum table table;
	uint32_t id = definition_take(&decoder->ids, in, operation, &table);

	if (in->bad)
		return;
	decoder->tables[table] = memory_reserve(decoder->tables[table], &decoder->capacities[table],
						(size_t)id + 1, sizeof(union definition));

	union definition *definition = &decoder->tables[table][id];
	if (table == TABLE_NODE) {
		uint32_t distance = take_below(in, (uint64_t)id + 1);
		uint32_t frame = take_below(in, DICTIONARY_MAX_IDS);

		in->bad |= distance == 0;
		definition->node.parent = id - distance;
		definition->node.frame = frame ? frame : decoder->last_frame;
		decoder->last_node = id;
	} else if (table == TABLE_FRAME) {
		uint32_t module = take_below(in, SEGMENT_MAX_MODULES);

		definition->frame = frame_make(module, take_number(in)) | DEFINED_BIT;
		decoder->last_frame = id;
	} else if (table == TABLE_THREAD) {
		take_thread(decoder, definition);
	} else if (table == TABLE_PROCESS) {
		take_process(decoder, definition);
	} else if (table == TABLE_MODULE) {
		take_module(decoder, id);
	} else {
		in->bad = true;
	}
}

static void take_weights(struct cursor *in, uint64_t *weight, uint64_t *booked_weight)
{
	*weight = take_number(in);

	uint64_t repaid = take_number(in);
	in->bad |= *weight > INT64_MAX || repaid > *weight;
	*booked_weight = *weight - repaid;
}

/* Returns whether the operation was an event. Its time is still to be read. */
static bool take_operation(struct sample_decoder *decoder, uint64_t *duration_ticks)
{
	struct decoded_event *event = &decoder->event;
	struct tap_event *tapped = &event->tapped;
	struct cursor *in = &decoder->in;
	unsigned operation = *in->at++;

	switch (operation) {
	case OP_SAMPLE:
	case OP_SAMPLE_OF_LAST_NODE:
		event->node = operation == OP_SAMPLE ? take_below(in, DICTIONARY_MAX_IDS)
						     : decoder->last_node;
		tapped->kind = TAP_RECORD;
		tapped->size = (struct tap_totals){decoder->extra_count + 1, decoder->weight};
		tapped->booked_weight = decoder->booked_weight;
		return true;
	case OP_LOST:
	case OP_UNSAMPLED:
		tapped->kind = operation == OP_LOST ? TAP_LOST : TAP_UNSAMPLED;
		tapped->size.records = take_number(in);
		in->bad |= tapped->size.records > INT64_MAX;
		take_weights(in, &tapped->size.weight, &tapped->booked_weight);
		*duration_ticks = take_number(in);
		if (operation == OP_UNSAMPLED && tapped->type == PROFILE_INUSE &&
		    !tapped->size.records && !tapped->size.weight)
			tapped->kind = TAP_CAVEAT;
		return true;
	case OP_END:
		tapped->kind = TAP_END;
		tapped->size = (struct tap_totals){0};
		tapped->booked_weight = 0;
		tapped->ending = take_below(in, ENDING_COUNT);
		tapped->exit_status = (uint32_t)take_number(in);
		return true;
	case OP_SNAPSHOT:
		tapped->kind = TAP_SNAPSHOT;
		tapped->size = (struct tap_totals){0};
		tapped->booked_weight = 0;
		in->bad |= tapped->type != PROFILE_INUSE;
		return true;
	case OP_TYPE:
		tapped->type = take_below(in, PROFILE_TYPE_COUNT);
		return false;
	case OP_COUNT:
		decoder->extra_count = take_below(in, UINT64_C(1) << 32);
		return false;
	case OP_THREAD:
		event->thread = look_up(decoder, TABLE_THREAD, take_number(in)).object;
		if (!event->thread)
			event->thread = decoder->lost_thread;
		return false;
	case OP_LANE:
		tapped->lane = take_below(in, TAP_LANE_END);
		decoder->totals.records = take_number(in);
		decoder->totals.weight = take_number(in);
		return false;
	case OP_WEIGHT:
		take_weights(in, &decoder->weight, &decoder->booked_weight);
		return false;
	case OP_FLAGS:
		event->flags = (uint8_t)take_below(in, UINT8_MAX + 1);
		return false;
	default:
		if (operation >= OP_DEFINE_NEXT)
			take_definition(decoder, operation);
		else
			in->bad = true;
		return false;
	}
}

const struct decoded_event *sample_decoder_next(struct sample_decoder *decoder, int *result)
{
	struct tap_event *tapped = &decoder->event.tapped;
	struct cursor *in = &decoder->in;
	uint64_t duration_ticks = 0;

	while (in->at < in->end && !in->bad) {
		if (decoder->memory_bytes > DICTIONARY_MAX_BYTES) {
			*result = -EFBIG;
			return NULL;
		}
		if (!take_operation(decoder, &duration_ticks))
			continue;

		decoder->ticks += take_difference(in);
		tapped->time_ns = decoder->ticks * NS_PER_TICK;
		tapped->since_ns = tapped->time_ns - duration_ticks * NS_PER_TICK;
		tapped->period_ns = decoder->event.thread->process->period_ns;
		tapped->before = decoder->totals;
		decoder->totals.records += tapped->size.records;
		decoder->totals.weight += tapped->size.weight;
		in->bad |= tapped->time_ns - decoder->start_ns > decoder->span_ns ||
			   duration_ticks > tapped->time_ns / NS_PER_TICK ||
			   decoder->totals.records < tapped->before.records;
		if (!in->bad)
			return &decoder->event;
	}
	*result = in->bad ? -EBADMSG : 0;
	return NULL;
}

bool sample_decoder_record(struct sample_decoder *decoder, const struct decoded_event *event,
			   struct reader_record *record)
{
	bool whole = event->thread->process->serial != 0;
	uint8_t flags = event->flags;
	uint16_t count = 0;

	for (uint32_t id = event->node; id;) {
		union definition node = look_up(decoder, TABLE_NODE, id);
		uint64_t frame = look_up(decoder, TABLE_FRAME, node.node.frame).frame;

		if (node.node.frame == UNDEFINED_FRAME || count == SEGMENT_MAX_DEPTH) {
			flags |= RECORD_INCOMPLETE;
			whole = false;
			break;
		}
		whole &= frame != 0;
		frame &= ~DEFINED_BIT;
		whole &= !frame_module(frame) ||
			 source_module(&decoder->source, frame_module(frame));
		decoder->frames[count++] = frame;
		id = node.node.parent;
	}
	*record = (struct reader_record){
		.header = {.type = profile_type_record(event->tapped.type),
			   .extra_count = (uint32_t)(event->tapped.size.records - 1),
			   .flags = flags,
			   .tid = event->thread->tid,
			   .time_ns = event->tapped.time_ns,
			   .weight = event->tapped.size.weight,
			   .frame_count = count,
			   .tag_bytes = (uint16_t)event->thread->tag_bytes},
		.frames = decoder->frames,
		.tags = event->thread->tags,
	};
	return whole;
}

struct source *sample_decoder_source(struct sample_decoder *decoder,
				     const struct decoded_event *event)
{
	const struct decoded_process *process = event->thread->process;

	decoder->source.period_ns = process->period_ns;
	if (decoder->source.identity != &process->identity) {
		decoder->source.identity = &process->identity;
		decoder->source.serial = ~process->serial;
		decoder->source.untagged_window_serial = 0;
	}
	return &decoder->source;
}
