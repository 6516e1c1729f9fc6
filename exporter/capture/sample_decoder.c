#include "exporter/capture/sample_decoder.h"
#include "exporter/base/memory.h"
#include "exporter/capture/description.h"
#include "exporter/capture/dictionary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define UNDEFINED_FRAME 0
#define DEFINED_BIT (UINT64_C(1) << 63)
/* Room for the profile types of later releases, whose events are skipped. */
#define MAX_TYPES 256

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
	struct event_stack stack; /* first, so that load_stack finds the decoder */
	struct stored_names *names;
	uint64_t last_serial;
	struct decoder_counts counts;
	/* These stand in for a process or a thread whose definition is lost. */
	struct decoded_process unknown_process;
	struct decoded_thread *unknown_thread;

	/* The dictionary. All its processes share one numbering of modules. */
	uint64_t dictionary;
	ARRAY(union definition) tables[TABLE_COUNT];
	size_t memory_bytes;
	struct module_table modules;

	/* The chunk, and the state that its operations have set. */
	struct cursor in;
	struct definition_ids ids;
	uint64_t start_ns;
	uint64_t span_ns;
	uint64_t ticks;
	struct lane_totals totals;
	uint64_t record_weight;
	uint64_t weight;
	uint64_t extra_count;
	uint8_t flags;
	uint32_t last_frame;
	uint32_t last_node;
	struct decoded_event decoded;
	uint64_t frames[SEGMENT_MAX_DEPTH];
};

static void init_host(struct sample_decoder *decoder, struct decoded_process *process)
{
	process->host = (struct host){.identity = &process->identity, .modules = &decoder->modules};
}

struct sample_decoder *sample_decoder_new(struct stored_names *names)
{
	struct sample_decoder *decoder = memory_zeroed(1, sizeof *decoder);

	decoder->names = names;
	init_host(decoder, &decoder->unknown_process);
	decoder->unknown_thread = memory_zeroed(1, sizeof *decoder->unknown_thread);
	decoder->unknown_thread->process = &decoder->unknown_process;
	return decoder;
}

static void forget_dictionary(struct sample_decoder *decoder)
{
	for (enum table table = 0; table < TABLE_COUNT; table++) {
		bool has_objects = table == TABLE_PROCESS || table == TABLE_THREAD;

		for (size_t id = 0; has_objects && id < decoder->tables[table].capacity; id++)
			free(decoder->tables[table].items[id].object);
		free(decoder->tables[table].items);
	}
	memset(decoder->tables, 0, sizeof decoder->tables);
	decoder->memory_bytes = 0;
	module_table_fini(&decoder->modules);
}

void sample_decoder_free(struct sample_decoder *decoder)
{
	if (!decoder)
		return;
	forget_dictionary(decoder);
	free(decoder->unknown_thread);
	free(decoder);
}

struct decoder_counts sample_decoder_counts(const struct sample_decoder *decoder)
{
	return decoder->counts;
}

static void set_thread(struct sample_decoder *decoder, struct decoded_thread *thread)
{
	struct event *event = &decoder->decoded.event;

	if (!thread)
		thread = decoder->unknown_thread;
	decoder->decoded.thread = thread;
	event->host = &thread->process->host;
	event->tid = thread->tid;
	event->tags = thread->tags;
	event->tag_bytes = (uint32_t)thread->tag_bytes;
	event->thread_serial = thread->serial;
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
	decoder->ticks = decoder->record_weight = decoder->weight = decoder->extra_count = 0;
	decoder->last_frame = decoder->last_node = decoder->flags = 0;
	decoder->totals = (struct lane_totals){0};
	decoder->decoded = (struct decoded_event){0};
	set_thread(decoder, NULL);
	definition_ids_take(&decoder->ids, &decoder->in);
}

static union definition look_up(const struct sample_decoder *decoder, enum table table, uint64_t id)
{
	return id < decoder->tables[table].capacity ? decoder->tables[table].items[id]
						    : (union definition){0};
}

/* Events point to processes and threads, so a repeated definition leaves the first in place. */
static void take_process(struct sample_decoder *decoder, union definition *definition)
{
	size_t size;
	const uint8_t *description = take_bytes(&decoder->in, DESCRIPTION_MAX_BYTES, &size);

	if (definition->object)
		return;

	struct decoded_process *process = memory_zeroed(1, sizeof *process);
	init_host(decoder, process);
	process->host.serial = ++decoder->last_serial;
	decoder->in.bad |= !process_from_description(description, size, &process->identity,
						     &process->host.period_ns);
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
	} else if (thread->process != &decoder->unknown_process) {
		return;
	}
	thread->process = process ? process : &decoder->unknown_process;
	thread->serial = ++decoder->last_serial;
	thread->mark = 0;
	set_thread(decoder, decoder->decoded.thread); /* which may be this one */
}

static void take_module(struct sample_decoder *decoder, uint32_t id)
{
	size_t size;
	const uint8_t *description = take_bytes(&decoder->in, DESCRIPTION_MAX_BYTES, &size);
	struct module *module = stored_names_module(decoder->names, description, size);

	decoder->in.bad |= !module;
	if (module && !module_table_get(&decoder->modules, id))
		module_table_set(&decoder->modules, id, module_retain(module), 0);
}

static void take_definition(struct sample_decoder *decoder, unsigned operation)
{
	struct cursor *in = &decoder->in;
	enum table table;
	uint32_t id = definition_take(&decoder->ids, in, operation, &table);

	if (in->bad)
		return;

	union definition *definition = array_at(&decoder->tables[table], id);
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

/* Walks from the leaf's node to the root. A lost definition makes a frame [unknown], or the stack
 * [incomplete]. */
static void load_stack(struct event_stack *stack)
{
	struct sample_decoder *decoder = (struct sample_decoder *)stack;
	bool is_whole = decoder->decoded.event.host->serial != 0;
	uint16_t depth = 0;

	for (uint32_t id = stack->id; id;) {
		union definition node = look_up(decoder, TABLE_NODE, id);
		uint64_t frame = look_up(decoder, TABLE_FRAME, node.node.frame).frame;

		if (node.node.frame == UNDEFINED_FRAME || depth == SEGMENT_MAX_DEPTH) {
			stack->flags |= RECORD_INCOMPLETE;
			is_whole = false;
			break;
		}
		is_whole &= frame != 0;
		frame &= ~DEFINED_BIT;
		is_whole &= !frame_module(frame) ||
			    module_table_get(&decoder->modules, frame_module(frame));
		decoder->frames[depth++] = frame;
		id = node.node.parent;
	}
	stack->frames = decoder->frames;
	stack->depth = depth;
	stack->is_damaged = !is_whole;
	stack->load = NULL;
	decoder->counts.damaged_stacks += !is_whole;
}

static void take_weights(struct cursor *in, uint64_t *record_weight, uint64_t *weight)
{
	*record_weight = take_number(in);

	uint64_t repaid = take_number(in);
	in->bad |= *record_weight > INT64_MAX || repaid > *record_weight;
	*weight = *record_weight - repaid;
}

static void begin_weightless(struct event *event, enum event_kind kind)
{
	event->kind = kind;
	event->size = (struct lane_totals){0};
	event->weight = 0;
}

static bool is_gauge(enum profile_type type)
{
	return type < PROFILE_TYPE_COUNT && profile_type_table[type].is_gauge;
}

/* Returns whether the operation was an event. Its time is still to be read. */
static bool take_operation(struct sample_decoder *decoder, uint64_t *duration_ticks)
{
	struct event *event = &decoder->decoded.event;
	struct cursor *in = &decoder->in;
	unsigned operation = *in->at++;

	switch (operation) {
	case OP_SAMPLE:
	case OP_SAMPLE_OF_LAST_NODE:
		decoder->stack.id = operation == OP_SAMPLE ? take_below(in, DICTIONARY_MAX_IDS)
							   : decoder->last_node;
		decoder->stack.flags = decoder->flags;
		decoder->stack.load = load_stack;
		event->kind = EVENT_SAMPLE;
		event->stack = &decoder->stack;
		event->size =
			(struct lane_totals){decoder->extra_count + 1, decoder->record_weight};
		event->weight = decoder->weight;
		return true;
	case OP_LOST:
	case OP_UNSAMPLED:
		event->kind = operation == OP_LOST ? EVENT_LOST : EVENT_UNSAMPLED;
		event->size.records = take_number(in);
		in->bad |= event->size.records > INT64_MAX;
		take_weights(in, &event->size.weight, &event->weight);
		*duration_ticks = take_number(in);
		if (operation == OP_UNSAMPLED && is_gauge(event->type) && !event->size.records &&
		    !event->size.weight)
			event->kind = EVENT_READING_CAVEAT;
		return true;
	case OP_END:
		begin_weightless(event, EVENT_HOST_ENDED);
		event->ended.how = take_below(in, ENDING_COUNT);
		event->ended.exit_status = (uint32_t)take_number(in);
		event->ended.ring = NULL;
		return true;
	case OP_READING_END:
		begin_weightless(event, EVENT_READING_END);
		event->known_types = 0;
		in->bad |= event->type < PROFILE_TYPE_COUNT && !is_gauge(event->type);
		return true;
	case OP_TYPE:
		event->type = take_below(in, MAX_TYPES);
		return false;
	case OP_COUNT:
		decoder->extra_count = take_below(in, UINT64_C(1) << 32);
		return false;
	case OP_THREAD:
		set_thread(decoder, look_up(decoder, TABLE_THREAD, take_number(in)).object);
		return false;
	case OP_LANE:
		event->lane = take_below(in, LANE_UNNUMBERED + MAX_TYPES);
		decoder->totals.records = take_number(in);
		decoder->totals.weight = take_number(in);
		return false;
	case OP_WEIGHT:
		take_weights(in, &decoder->record_weight, &decoder->weight);
		return false;
	case OP_FLAGS:
		decoder->flags = (uint8_t)take_below(in, UINT8_MAX + 1);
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
	struct event *event = &decoder->decoded.event;
	struct cursor *in = &decoder->in;

	while (in->at < in->end && !in->bad) {
		uint64_t duration_ticks = 0;

		if (decoder->memory_bytes > DICTIONARY_MAX_BYTES) {
			*result = -EFBIG;
			return NULL;
		}
		if (!take_operation(decoder, &duration_ticks))
			continue;

		decoder->ticks += take_difference(in);
		event->time_ns = decoder->ticks * NS_PER_TICK;
		event->since_ns = event->time_ns - duration_ticks * NS_PER_TICK;
		event->before = decoder->totals;
		decoder->totals.records += event->size.records;
		decoder->totals.weight += event->size.weight;
		in->bad |= event->time_ns - decoder->start_ns > decoder->span_ns ||
			   duration_ticks > event->time_ns / NS_PER_TICK ||
			   decoder->totals.records < event->before.records;
		if (in->bad)
			break;
		if (event->kind == EVENT_SAMPLE)
			event_date_sample(event);
		if (event->type < PROFILE_TYPE_COUNT)
			return &decoder->decoded;
		decoder->counts.unknown_events++;
	}
	*result = in->bad ? -EBADMSG : 0;
	return NULL;
}
