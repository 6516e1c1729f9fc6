#include "exporter/encode/otlp.h"
#include "exporter/aggregate/label_table.h"
#include "exporter/base/memory.h"
#include "exporter/encode/message_arena.h"
#include "proto/otlp.pb-c.h"
#include "proto/pprof.pb-c.h"

#include <stdlib.h>
#include <string.h>

/* Indices in the pprof's strings, but for an attribute's key. */
struct string_pair {
	int64_t first;
	int64_t second;
};

/* pprof's ids count from 1, so they serve as indices in tables whose entry 0 is empty. */
struct converter {
	const Pprof__Profile *in;
	struct obstack arena;
	struct interner strings;
	struct interner attributes; /* struct string_pair: key and value */
	struct interner links;      /* struct string_pair: span and trace */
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

static int32_t pair_index(struct interner *table, int64_t first, int64_t second)
{
	return (int32_t)interner_add(table, &(struct string_pair){first, second},
				     sizeof(struct string_pair)) +
	       1;
}

static int32_t attribute_index(struct converter *converter, const char *key, int64_t value)
{
	return pair_index(&converter->attributes, text_index(converter, key), value);
}

static Otlp__Value *new_value(struct converter *converter, const char *text)
{
	Otlp__Value *value = arena_message(&converter->arena, &otlp__value__descriptor);

	value->text = (char *)text;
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

static void convert_sample(struct converter *converter, const Pprof__Sample *in, size_t column,
			   Otlp__Sample *out)
{
	size_t stack_bytes = in->n_location_ids * sizeof(int32_t);
	int32_t *stack = arena_allocate(&converter->arena, stack_bytes);
	struct string_pair link = {0};

	for (size_t i = 0; i < in->n_location_ids; i++)
		stack[i] = (int32_t)in->location_ids[i];
	out->stack_index = (int32_t)interner_add(&converter->stacks, stack, stack_bytes) + 1;
	out->n_values = 1;
	out->values = &in->values[column];
	out->attribute_indices = arena_allocate(&converter->arena, in->n_labels * sizeof(int32_t));
	for (size_t i = 0; i < in->n_labels; i++) {
		const char *key = converter->in->strings[in->labels[i]->key_index];
		int64_t value = in->labels[i]->value_index;

		if (strcmp(key, LABEL_SPAN_ID) == 0)
			link.first = value;
		else if (strcmp(key, LABEL_TRACE_ID) == 0)
			link.second = value;
		else
			out->attribute_indices[out->n_attribute_indices++] =
				attribute_index(converter, key, value);
	}
	if (link.first)
		out->link_index = pair_index(&converter->links, link.first, link.second);
	else if (link.second)
		out->attribute_indices[out->n_attribute_indices++] =
			attribute_index(converter, LABEL_TRACE_ID, link.second);
}

static void name_values(struct converter *converter, enum profile_type type, size_t column,
			Otlp__Profile *out)
{
	const Pprof__Profile *in = converter->in;
	const char *name = in->strings[in->sample_types[column]->type_index];
	const char *unit = in->strings[in->sample_types[column]->unit_index];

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
	out->period = in->period ? in->period : 1;
}

/* A profile of OTLP has one sample type. */
static void convert_profile(struct converter *converter, enum profile_type type, size_t column,
			    Otlp__Profile *out)
{
	const Pprof__Profile *in = converter->in;

	name_values(converter, type, column, out);
	out->time_ns = (uint64_t)in->time_ns;
	out->duration_ns = (uint64_t)in->duration_ns;
	out->n_samples = in->n_samples;
	out->samples = arena_messages(&converter->arena, &otlp__sample__descriptor, out->n_samples);
	for (size_t i = 0; i < in->n_samples; i++)
		convert_sample(converter, in->samples[i], column, out->samples[i]);
}

static void convert_mappings(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;

	tables->n_mappings = converter->in->n_mappings + 1;
	tables->mappings =
		arena_messages(&converter->arena, &otlp__mapping__descriptor, tables->n_mappings);
	for (size_t i = 1; i < tables->n_mappings; i++) {
		const Pprof__Mapping *in = converter->in->mappings[i - 1];
		Otlp__Mapping *out = tables->mappings[i];

		out->start = in->start;
		out->end = in->end;
		out->path_index = string_index(converter, in->path_index);
		if (!in->build_id_index)
			continue;
		out->n_attribute_indices = 1;
		out->attribute_indices = arena_allocate(&converter->arena, sizeof(int32_t));
		out->attribute_indices[0] = attribute_index(
			converter, "process.executable.build_id.gnu", in->build_id_index);
	}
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

		out->mapping_index = (int32_t)in->mapping_id;
		out->address = in->address;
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
		const struct string_pair *ids = interner_key(&converter->links, i, NULL);

		tables->links[i + 1]->span_id = decode_hex(converter, ids->first);
		tables->links[i + 1]->trace_id = decode_hex(converter, ids->second);
	}
	tables->n_attributes = converter->attributes.count + 1;
	tables->attributes = arena_messages(&converter->arena, &otlp__attribute__descriptor,
					    tables->n_attributes);
	for (uint32_t i = 0; i < converter->attributes.count; i++) {
		const struct string_pair *pair = interner_key(&converter->attributes, i, NULL);

		tables->attributes[i + 1]->key_index = (int32_t)pair->first;
		tables->attributes[i + 1]->value =
			new_value(converter, converter->in->strings[pair->second]);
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

static Otlp__Resource *new_resource(struct converter *converter, const struct profile *profile,
				    const struct pprof_part *part)
{
	Otlp__Resource *resource = arena_message(&converter->arena, &otlp__resource__descriptor);

	resource->n_attributes = part->omitted_label_count;
	resource->attributes = arena_messages(&converter->arena, &otlp__key_value__descriptor,
					      resource->n_attributes);
	for (size_t i = 0; i < resource->n_attributes; i++) {
		const char *key = profile_string(profile, part->omitted_labels[i].key);

		resource->attributes[i]->key =
			strcmp(key, LABEL_SERVICE_NAME) == 0 ? "service.name" : (char *)key;
		resource->attributes[i]->value = new_value(
			converter, profile_string(profile, part->omitted_labels[i].value));
	}
	return resource;
}

void otlp_encode(const struct profile *profile, const struct pprof_part *part,
		 const struct buffer *pprof, struct buffer *out)
{
	struct converter converter = {.dictionary = OTLP__DICTIONARY__INIT};
	ProtobufCAllocator allocator = arena_allocator(&converter.arena);
	Otlp__Request request = OTLP__REQUEST__INIT;
	Otlp__ResourceProfiles resource = OTLP__RESOURCE_PROFILES__INIT;
	Otlp__ScopeProfiles scoped = OTLP__SCOPE_PROFILES__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;

	arena_init(&converter.arena);
	converter.in = pprof__profile__unpack(&allocator, pprof->size, pprof->bytes);
	if (!converter.in)
		abort(); /* we have just packed it, and the arena never refuses */
	text_index(&converter, "");
	scoped.n_profiles = 1;
	scoped.profiles =
		arena_messages(&converter.arena, &otlp__profile__descriptor, scoped.n_profiles);
	convert_profile(&converter, part->opens_with->type,
			part->with_counts && !part->opens_with->is_count, scoped.profiles[0]);
	convert_mappings(&converter);
	convert_locations(&converter);
	convert_functions(&converter);
	write_interned(&converter);

	scope.name = "ringprof";
	scope.version = RINGPROF_VERSION;
	scoped.scope = &scope;
	resource.resource = new_resource(&converter, profile, part);
	resource.n_scopes = 1;
	resource.scopes = (Otlp__ScopeProfiles *[]){&scoped};
	request.n_resources = 1;
	request.resources = (Otlp__ResourceProfiles *[]){&resource};
	request.dictionary = &converter.dictionary;
	otlp__request__pack(&request, buffer_extend(out, otlp__request__get_packed_size(&request)));

	arena_fini(&converter.arena);
	interner_fini(&converter.strings);
	interner_fini(&converter.attributes);
	interner_fini(&converter.links);
	interner_fini(&converter.stacks);
}
