#include "exporter/output/formats/otlp.h"
#include "exporter/base/memory.h"
#include "exporter/model/label_table.h"
#include "exporter/output/formats/message_arena.h"
#include "exporter/output/formats/otlp_conventions.h"
#include "proto/otlp.pb-c.h"
#include "proto/pprof.pb-c.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Upper bounds in a pprof. A mapping's is without its two addresses. */
#define MAPPING_BYTES 24
#define MAPPING_ID_BYTES 4

/* Indices in the pprof's strings. */
struct link {
	int64_t span;
	int64_t trace;
};

/* Values are written in place, so they stay out of the table of strings. */
struct attribute {
	int64_t key_index;
	const char *value; /* in the pprof's strings, or a literal */
};

/* pprof's ids count from 1, so they serve as indices in tables whose entry 0 is empty. */
struct converter {
	const struct profile *profile;
	const struct pprof_part *part; /* the one being converted */
	const Pprof__Profile *in;
	bool is_standard;
	int32_t *mapping_indices; /* by the pprof's id; 0 for one that is left out */
	struct obstack arena;
	struct interner strings;
	struct interner attributes; /* struct attribute */
	struct interner links;      /* struct link */
	struct interner stacks;     /* int32_t location indices */
	Otlp__Dictionary dictionary;
};

static int32_t text_index(struct converter *converter, const char *text)
{
	return (int32_t)interner_add(&converter->strings, text, strlen(text));
}

static int32_t string_index(struct converter *converter, int64_t pprof_index)
{
	return text_index(converter, converter->in->strings[pprof_index]);
}

static int32_t attribute_index(struct converter *converter, const char *key, const char *value)
{
	struct attribute attribute = {text_index(converter, key), value};

	return (int32_t)interner_add(&converter->attributes, &attribute, sizeof attribute) + 1;
}

static int32_t *lone_attribute(struct converter *converter, const char *key, const char *value)
{
	int32_t *index = arena_allocate(&converter->arena, sizeof *index);

	*index = attribute_index(converter, key, value);
	return index;
}

static Otlp__Value *new_value(struct converter *converter, const char *key, const char *text)
{
	Otlp__Value *value = arena_message(&converter->arena, &otlp__value__descriptor);

	if (converter->is_standard && otlp_read_number(key, text, &value->number)) {
		value->kind_case = OTLP__VALUE__KIND_NUMBER;
	} else {
		value->kind_case = OTLP__VALUE__KIND_TEXT;
		value->text = (char *)text;
	}
	return value;
}

static Otlp__ValueType *new_value_type(struct converter *converter, const char *type,
				       const char *unit)
{
	Otlp__ValueType *value_type =
		arena_message(&converter->arena, &otlp__value_type__descriptor);

	value_type->type_index = text_index(converter, type);
	value_type->unit_index = text_index(converter, unit);
	return value_type;
}

static bool is_on_resource(const struct converter *converter, const char *key)
{
	const struct pprof_part *part = converter->part;

	for (size_t i = 0; i < part->omitted_label_count; i++)
		if (strcmp(profile_string(converter->profile, part->omitted_labels[i].key), key) ==
		    0)
			return true;
	return false;
}

static void convert_sample(struct converter *converter, const Pprof__Sample *in, size_t column,
			   Otlp__Sample *out)
{
	size_t stack_bytes = in->n_location_ids * sizeof(int32_t);
	int32_t *stack = arena_allocate(&converter->arena, stack_bytes);
	struct link link = {0};
	char *const *strings = converter->in->strings;

	for (size_t i = 0; i < in->n_location_ids; i++)
		stack[i] = (int32_t)in->location_ids[i];
	out->stack_index = (int32_t)interner_add(&converter->stacks, stack, stack_bytes) + 1;
	out->n_values = 1;
	out->values = &in->values[column];
	out->attribute_indices = arena_allocate(&converter->arena, in->n_labels * sizeof(int32_t));
	for (size_t i = 0; i < in->n_labels; i++) {
		const char *key = strings[in->labels[i]->key_index];
		int64_t value = in->labels[i]->value_index;

		if (strcmp(key, LABEL_SPAN_ID) == 0)
			link.span = value;
		else if (strcmp(key, LABEL_TRACE_ID) == 0)
			link.trace = value;
		else if (!is_on_resource(converter, key))
			out->attribute_indices[out->n_attribute_indices++] =
				attribute_index(converter, key, strings[value]);
	}
	/* A link needs both ids, though Pyroscope is content with the span's. */
	if (link.span && (link.trace || !converter->is_standard))
		out->link_index = (int32_t)interner_add(&converter->links, &link, sizeof link) + 1;
	else if (link.span)
		out->attribute_indices[out->n_attribute_indices++] =
			attribute_index(converter, LABEL_SPAN_ID, strings[link.span]);
	else if (link.trace)
		out->attribute_indices[out->n_attribute_indices++] =
			attribute_index(converter, LABEL_TRACE_ID, strings[link.trace]);
}

static void name_values(struct converter *converter, enum profile_type type, size_t column,
			Otlp__Profile *out)
{
	const Pprof__Profile *in = converter->in;
	const char *name = in->strings[in->sample_types[column]->type_index];
	const char *unit = in->strings[in->sample_types[column]->unit_index];

	/* Each resource has a period of its own, where the pprof has one for all. */
	struct sampling sampling = profile_sampling(converter->profile, converter->part->samples,
						    converter->part->sample_count);
	uint64_t period =
		TYPE_BIT(type) & TYPES_MEMORY ? sampling.heap_interval_bytes : sampling.period_ns;

	out->period = MAX((int64_t)period, 1);
	if (converter->is_standard) {
		out->sample_type = new_value_type(converter, name, unit);
		out->period_type =
			new_value_type(converter, in->strings[in->period_type->type_index],
				       in->strings[in->period_type->unit_index]);
		return;
	}
	if (type == PROFILE_CPU) {
		/* Pyroscope files only samples/count under process_cpu, and multiplies it by the
		 * period. Our samples differ in weight, so only a period of 1 ns keeps their sum
		 * exact. */
		out->sample_type = new_value_type(converter, "samples", "count");
		out->period_type = new_value_type(converter, name, unit);
		out->period = 1;
		return;
	}
	/* It files any other under the name of the period's type, and needs a period. */
	out->sample_type = new_value_type(converter, name, unit);
	out->period_type = type == PROFILE_WALL ? new_value_type(converter, name, unit)
						: new_value_type(converter, "memory", "bytes");
}

/* A profile of OTLP has one sample type. */
static void convert_profile(struct converter *converter, size_t first_sample, Otlp__Profile *out)
{
	const struct pprof_part *part = converter->part;
	size_t column = part->with_counts && !part->opens_with->is_count;

	name_values(converter, part->opens_with->type, column, out);
	out->time_ns = part->time_ns;
	out->duration_ns = (uint64_t)converter->in->duration_ns;
	out->n_samples = part->sample_count;
	out->samples = arena_messages(&converter->arena, &otlp__sample__descriptor, out->n_samples);
	for (size_t i = 0; i < out->n_samples; i++)
		convert_sample(converter, converter->in->samples[first_sample + i], column,
			       out->samples[i]);
}

static void convert_mappings(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;
	size_t count = converter->in->n_mappings + 1;

	converter->mapping_indices = arena_allocate(&converter->arena, count * sizeof(int32_t));
	memset(converter->mapping_indices, 0, count * sizeof(int32_t));
	tables->mappings = arena_messages(&converter->arena, &otlp__mapping__descriptor, count);
	tables->n_mappings = 1;
	for (size_t id = 1; id < count; id++) {
		const Pprof__Mapping *in = converter->in->mappings[id - 1];
		Otlp__Mapping *out = tables->mappings[tables->n_mappings];

		/* The specification wants every mapping identified, but lets a location have none.
		 */
		if (converter->is_standard && !in->build_id_index)
			continue;
		converter->mapping_indices[id] = (int32_t)tables->n_mappings++;
		out->start = in->start;
		out->end = in->end;
		out->path_index = string_index(converter, in->path_index);
		if (!in->build_id_index)
			continue;
		out->n_attribute_indices = 1;
		out->attribute_indices =
			lone_attribute(converter, "process.executable.build_id.gnu",
				       converter->in->strings[in->build_id_index]);
	}
}

static void add_frame_type(struct converter *converter, const Pprof__Location *in,
			   Otlp__Location *out)
{
	const Pprof__Function *function = converter->in->functions[in->lines[0]->function_id - 1];
	const char *type =
		otlp_frame_type(in->mapping_id != 0, converter->in->strings[function->file_index]);

	if (!type)
		return;
	out->n_attribute_indices = 1;
	out->attribute_indices = lone_attribute(converter, "profile.frame.type", type);
}

static void convert_locations(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;

	tables->n_locations = converter->in->n_locations + 1;
	tables->locations =
		arena_messages(&converter->arena, &otlp__location__descriptor, tables->n_locations);
	for (size_t i = 1; i < tables->n_locations; i++) {
		const Pprof__Location *in = converter->in->locations[i - 1];
		Otlp__Location *out = tables->locations[i];

		out->mapping_index = converter->mapping_indices[in->mapping_id];
		out->address = out->mapping_index ? in->address : 0;
		if (converter->is_standard)
			add_frame_type(converter, in, out);
		out->n_lines = in->n_lines;
		out->lines =
			arena_messages(&converter->arena, &otlp__line__descriptor, out->n_lines);
		for (size_t at = 0; at < out->n_lines; at++) {
			out->lines[at]->function_index = (int32_t)in->lines[at]->function_id;
			out->lines[at]->line = in->lines[at]->line;
		}
	}
}

static void convert_functions(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;

	tables->n_functions = converter->in->n_functions + 1;
	tables->functions =
		arena_messages(&converter->arena, &otlp__function__descriptor, tables->n_functions);
	for (size_t i = 1; i < tables->n_functions; i++) {
		const Pprof__Function *in = converter->in->functions[i - 1];
		Otlp__Function *out = tables->functions[i];

		out->name_index = string_index(converter, in->name_index);
		out->system_name_index = string_index(converter, in->system_name_index);
		out->file_index = string_index(converter, in->file_index);
		out->start_line = in->start_line;
	}
}

static ProtobufCBinaryData decode_hex(struct converter *converter, int64_t pprof_index)
{
	const char *hex = converter->in->strings[pprof_index];
	ProtobufCBinaryData id = {.len = strlen(hex) / 2};

	id.data = arena_allocate(&converter->arena, id.len);
	for (size_t i = 0; i < id.len; i++)
		id.data[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
	return id;
}

static void write_interned(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;

	tables->n_links = converter->links.count + 1;
	tables->links = arena_messages(&converter->arena, &otlp__link__descriptor, tables->n_links);
	for (uint32_t i = 0; i < converter->links.count; i++) {
		const struct link *ids = interner_key(&converter->links, i, NULL);

		tables->links[i + 1]->span_id = decode_hex(converter, ids->span);
		tables->links[i + 1]->trace_id = decode_hex(converter, ids->trace);
	}
	tables->n_attributes = converter->attributes.count + 1;
	tables->attributes = arena_messages(&converter->arena, &otlp__attribute__descriptor,
					    tables->n_attributes);
	for (uint32_t i = 0; i < converter->attributes.count; i++) {
		const struct attribute *in = interner_key(&converter->attributes, i, NULL);
		const char *key = interner_key(&converter->strings, (uint32_t)in->key_index, NULL);

		tables->attributes[i + 1]->key_index = (int32_t)in->key_index;
		tables->attributes[i + 1]->value = new_value(converter, key, in->value);
	}
	tables->n_stacks = converter->stacks.count + 1;
	tables->stacks =
		arena_messages(&converter->arena, &otlp__stack__descriptor, tables->n_stacks);
	for (uint32_t i = 0; i < converter->stacks.count; i++) {
		Otlp__Stack *stack = tables->stacks[i + 1];
		size_t size;

		stack->location_indices = (int32_t *)interner_key(&converter->stacks, i, &size);
		stack->n_location_indices = size / sizeof(int32_t);
	}
	tables->n_strings = converter->strings.count;
	tables->strings = arena_allocate(&converter->arena, tables->n_strings * sizeof(char *));
	for (uint32_t i = 0; i < tables->n_strings; i++)
		tables->strings[i] = (char *)interner_key(&converter->strings, i, NULL);
}

static Otlp__Resource *new_resource(struct converter *converter)
{
	const struct profile *profile = converter->profile;
	const struct pprof_part *part = converter->part;
	Otlp__Resource *resource = arena_message(&converter->arena, &otlp__resource__descriptor);

	resource->n_attributes = part->omitted_label_count;
	resource->attributes = arena_messages(&converter->arena, &otlp__key_value__descriptor,
					      resource->n_attributes);
	for (size_t i = 0; i < resource->n_attributes; i++) {
		const char *key = profile_string(profile, part->omitted_labels[i].key);

		resource->attributes[i]->key =
			strcmp(key, LABEL_SERVICE_NAME) == 0 ? "service.name" : (char *)key;
		resource->attributes[i]->value = new_value(
			converter, key, profile_string(profile, part->omitted_labels[i].value));
	}
	return resource;
}

static void convert_part(struct converter *converter, size_t first_sample,
			 Otlp__ResourceProfiles *out)
{
	out->resource = new_resource(converter);
	out->n_scopes = 1;
	out->scopes = arena_messages(&converter->arena, &otlp__scope_profiles__descriptor, 1);

	Otlp__ScopeProfiles *scoped = out->scopes[0];
	scoped->scope = arena_message(&converter->arena, &otlp__scope__descriptor);
	scoped->scope->name = "ringprof";
	scoped->scope->version = RINGPROF_VERSION;
	scoped->n_profiles = 1;
	scoped->profiles = arena_messages(&converter->arena, &otlp__profile__descriptor, 1);
	convert_profile(converter, first_sample, scoped->profiles[0]);
}

void otlp_encode(const struct profile *profile, const struct pprof_part *parts, size_t part_count,
		 const struct buffer *pprof, bool is_standard, struct buffer *out)
{
	struct converter converter = {.profile = profile,
				      .is_standard = is_standard,
				      .dictionary = OTLP__DICTIONARY__INIT};
	ProtobufCAllocator allocator = arena_allocator(&converter.arena);
	Otlp__Request request = OTLP__REQUEST__INIT;

	arena_init(&converter.arena);
	converter.in = pprof__profile__unpack(&allocator, pprof->size, pprof->bytes);
	if (!converter.in)
		abort(); /* we have just packed it, and the arena never refuses */
	text_index(&converter, "");
	request.n_resources = part_count;
	request.resources =
		arena_messages(&converter.arena, &otlp__resource_profiles__descriptor, part_count);
	for (size_t i = 0, first = 0; i < part_count; first += parts[i++].sample_count) {
		converter.part = &parts[i];
		convert_part(&converter, first, request.resources[i]);
	}
	convert_mappings(&converter);
	convert_locations(&converter);
	convert_functions(&converter);
	write_interned(&converter);

	request.dictionary = &converter.dictionary;
	otlp__request__pack(&request, buffer_extend(out, otlp__request__get_packed_size(&request)));

	arena_fini(&converter.arena);
	interner_fini(&converter.strings);
	interner_fini(&converter.attributes);
	interner_fini(&converter.links);
	interner_fini(&converter.stacks);
}

static size_t varint_bytes(uint64_t number)
{
	size_t bytes = 1;

	while (number >>= 7)
		bytes++;
	return bytes;
}

/* The server writes a mapping anew for each sample whose stack has it, and one for "no mapping". */
size_t otlp_growth_bytes(const struct profile *profile, const struct pprof_part *part)
{
	size_t *counted_in = memory_zeroed((size_t)profile->mappings.count + 1, sizeof *counted_in);
	size_t frame_count = 0;
	size_t bytes = 0;

	for (size_t i = 0; i < part->sample_count; i++) {
		size_t depth;
		const uint32_t *stack = profile_stack(
			profile, profile_sample(profile, part->samples[i])->stack, &depth);

		frame_count += depth;
		for (size_t at = 0; at < depth; at++) {
			uint32_t id = profile_location(profile, stack[at])->mapping;
			size_t *last_sample = &counted_in[MIN(id, profile->mappings.count)];

			if (*last_sample == i + 1)
				continue;
			*last_sample = i + 1;
			bytes += MAPPING_BYTES;
			if (id != PROFILE_NO_MAPPING)
				bytes += 2 * varint_bytes(profile_mapping(profile, id)->end);
		}
	}
	free(counted_in);
	return bytes + MAPPING_ID_BYTES * MIN(frame_count, profile->locations.count);
}
