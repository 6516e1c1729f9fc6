#include "exporter/output/formats/otlp.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/label_table.h"
#include "exporter/output/formats/otlp_conventions.h"
#include "proto/otlp.pb-c.h"

#include <string.h>
#include <sys/param.h>

/* Upper bounds on encoded sizes in pprof: of a mapping without its two addresses, and of its id. */
#define MAPPING_BYTES 24
#define MAPPING_ID_BYTES 4

/* Ids in the profile's strings, or 0. */
struct link {
	uint32_t span;
	uint32_t trace;
};

/* OTLP writes a value inline, so only the key is in the table of strings. */
struct attribute {
	int64_t key_index;
	const char *value; /* in the profile's strings, or a literal */
};

/* Entry 0 of each of OTLP's tables is empty, so the numbers in `used` serve as indices. */
struct converter {
	const struct profile *profile;
	bool is_standard;
	struct part_tables used;
	int32_t *mapping_indices;   /* by number in `used`; 0 for a mapping that is left out */
	struct interner attributes; /* struct attribute */
	struct interner links;      /* struct link */
	struct interner stacks;     /* int32_t location indices */
	Otlp__Dictionary dictionary;
};

static int32_t attribute_index(struct converter *converter, const char *key, const char *value)
{
	struct attribute attribute = {part_text(&converter->used, key), value};

	return (int32_t)interner_add(&converter->attributes, &attribute, sizeof attribute) + 1;
}

static int32_t *lone_attribute(struct converter *converter, const char *key, const char *value)
{
	int32_t *index = part_allocate(&converter->used, sizeof *index);

	*index = attribute_index(converter, key, value);
	return index;
}

static Otlp__Value *new_value(struct converter *converter, const char *key, const char *text)
{
	Otlp__Value *value = part_message(&converter->used, &otlp__value__descriptor);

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
	Otlp__ValueType *value_type = part_message(&converter->used, &otlp__value_type__descriptor);

	value_type->type_index = part_text(&converter->used, type);
	value_type->unit_index = part_text(&converter->used, unit);
	return value_type;
}

static int32_t stack_index(struct converter *converter, uint32_t id)
{
	size_t depth;
	const uint32_t *stack = profile_stack(converter->profile, id, &depth);
	int32_t *indices = part_allocate(&converter->used, depth * sizeof *indices);

	for (size_t i = 0; i < depth; i++)
		indices[i] = (int32_t)part_table_number(&converter->used.locations, stack[i]);
	return (int32_t)interner_add(&converter->stacks, indices, depth * sizeof *indices) + 1;
}

static void convert_sample(struct converter *converter, const struct profile_part *part,
			   uint32_t id, Otlp__Sample *out)
{
	const struct profile *profile = converter->profile;
	const struct profile_sample_key *sample = profile_sample(profile, id);
	struct link link = {0};
	size_t count;
	const struct profile_label *labels = profile_label_set(profile, sample->label_set, &count);

	out->stack_index = stack_index(converter, sample->stack);
	out->n_values = 1;
	out->values = part_allocate(&converter->used, sizeof *out->values);
	*out->values = (int64_t)measure_value(part->default_measure, profile->values[id]);
	out->attribute_indices = part_allocate(&converter->used, count * sizeof(int32_t));
	for (size_t i = 0; i < count; i++) {
		const char *key = profile_string(profile, labels[i].key);

		if (strcmp(key, LABEL_SPAN_ID) == 0)
			link.span = labels[i].value;
		else if (strcmp(key, LABEL_TRACE_ID) == 0)
			link.trace = labels[i].value;
		else if (!part_omits_label(part, labels[i].key))
			out->attribute_indices[out->n_attribute_indices++] = attribute_index(
				converter, key, profile_string(profile, labels[i].value));
	}
	/* The standard needs both ids for a link. Pyroscope accepts a link with only the span's. */
	if (link.span && (link.trace || !converter->is_standard))
		out->link_index = (int32_t)interner_add(&converter->links, &link, sizeof link) + 1;
	else if (link.span)
		out->attribute_indices[out->n_attribute_indices++] = attribute_index(
			converter, LABEL_SPAN_ID, profile_string(profile, link.span));
	else if (link.trace)
		out->attribute_indices[out->n_attribute_indices++] = attribute_index(
			converter, LABEL_TRACE_ID, profile_string(profile, link.trace));
}

static void name_values(struct converter *converter, const struct profile_part *part,
			Otlp__Profile *out)
{
	const struct measure *measure = part->default_measure;
	struct part_period period = part_period(converter->profile, part);

	out->period = MAX((int64_t)period.value, 1);
	if (!converter->is_standard && measure->type == PROFILE_CPU) {
		/* Pyroscope stores only samples/count under process_cpu, and multiplies it by the
		 * period. Our samples differ in weight, so only a period of 1 ns keeps their sum
		 * exact. */
		measure = measure_count(PROFILE_CPU);
		out->period = 1;
	} else if (!converter->is_standard) {
		/* For any other type, Pyroscope takes the series' name from the period's type. */
		period.name = profile_type_table[measure->type].series;
	}
	out->sample_type = new_value_type(converter, measure->name, measure->unit);
	out->period_type = new_value_type(converter, period.name, period.unit);
}

static void convert_profile(struct converter *converter, const struct profile_part *part,
			    Otlp__Profile *out)
{
	name_values(converter, part, out);
	out->time_ns = part->time_ns;
	out->duration_ns = converter->profile->duration_ns;
	out->n_samples = part->sample_count;
	out->samples = part_messages(&converter->used, &otlp__sample__descriptor, out->n_samples);
	for (size_t i = 0; i < out->n_samples; i++)
		convert_sample(converter, part, part->samples[i], out->samples[i]);
}

static void convert_mappings(struct converter *converter)
{
	const struct profile *profile = converter->profile;
	Otlp__Dictionary *tables = &converter->dictionary;

	part_tables_add_mappings(&converter->used);

	size_t count = (size_t)converter->used.mappings.count + 1;
	converter->mapping_indices = part_allocate(&converter->used, count * sizeof(int32_t));
	memset(converter->mapping_indices, 0, count * sizeof(int32_t));
	tables->mappings = part_messages(&converter->used, &otlp__mapping__descriptor, count);
	tables->n_mappings = 1;
	for (uint32_t number = 1; number < count; number++) {
		const struct profile_mapping *in =
			profile_mapping(profile, part_table_id(&converter->used.mappings, number));
		Otlp__Mapping *out = tables->mappings[tables->n_mappings];

		/* The standard needs a build id on each mapping, but lets a location have no
		 * mapping. */
		if (converter->is_standard && !in->build_id)
			continue;
		converter->mapping_indices[number] = (int32_t)tables->n_mappings++;
		out->start = in->start;
		out->end = in->end;
		out->path_index = part_string(&converter->used, in->path);
		if (!in->build_id)
			continue;
		out->n_attribute_indices = 1;
		out->attribute_indices =
			lone_attribute(converter, "process.executable.build_id.gnu",
				       profile_string(profile, in->build_id));
	}
}

static void add_frame_type(struct converter *converter, const struct profile_location *in,
			   Otlp__Location *out)
{
	uint32_t file = profile_function(converter->profile, in->lines[0].function)->file;
	const char *type = otlp_frame_type(in->mapping != PROFILE_NO_MAPPING,
					   profile_string(converter->profile, file));

	if (!type)
		return;
	out->n_attribute_indices = 1;
	out->attribute_indices = lone_attribute(converter, "profile.frame.type", type);
}

static void convert_locations(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;
	struct part_tables *used = &converter->used;

	tables->n_locations = (size_t)used->locations.count + 1;
	tables->locations =
		part_messages(&converter->used, &otlp__location__descriptor, tables->n_locations);
	for (uint32_t number = 1; number < tables->n_locations; number++) {
		const struct profile_location *in = profile_location(
			converter->profile, part_table_id(&used->locations, number));
		Otlp__Location *out = tables->locations[number];

		if (in->mapping != PROFILE_NO_MAPPING)
			out->mapping_index = converter->mapping_indices[part_table_number(
				&used->mappings, in->mapping)];
		out->address = out->mapping_index ? in->address : 0;
		if (converter->is_standard)
			add_frame_type(converter, in, out);
		out->n_lines = in->line_count;
		out->lines = part_messages(&converter->used, &otlp__line__descriptor, out->n_lines);
		for (size_t at = 0; at < out->n_lines; at++) {
			out->lines[at]->function_index = (int32_t)part_table_number(
				&used->functions, in->lines[at].function);
			out->lines[at]->line = in->lines[at].line;
		}
	}
}

static void convert_functions(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;

	tables->n_functions = (size_t)converter->used.functions.count + 1;
	tables->functions =
		part_messages(&converter->used, &otlp__function__descriptor, tables->n_functions);
	for (uint32_t number = 1; number < tables->n_functions; number++) {
		const struct profile_function *in = profile_function(
			converter->profile, part_table_id(&converter->used.functions, number));
		Otlp__Function *out = tables->functions[number];

		out->name_index = part_string(&converter->used, in->name);
		out->system_name_index = part_string(&converter->used, in->system_name);
		out->file_index = part_string(&converter->used, in->file);
		out->start_line = in->start_line;
	}
}

static ProtobufCBinaryData decode_hex(struct converter *converter, uint32_t string)
{
	const char *hex = profile_string(converter->profile, string);
	ProtobufCBinaryData id = {.len = strlen(hex) / 2};

	id.data = part_allocate(&converter->used, id.len);
	text_read_hex(hex, id.data, id.len);
	return id;
}

static void write_interned(struct converter *converter)
{
	Otlp__Dictionary *tables = &converter->dictionary;

	tables->n_links = converter->links.count + 1;
	tables->links = part_messages(&converter->used, &otlp__link__descriptor, tables->n_links);
	for (uint32_t i = 0; i < converter->links.count; i++) {
		const struct link *ids = interner_key(&converter->links, i, NULL);

		tables->links[i + 1]->span_id = decode_hex(converter, ids->span);
		tables->links[i + 1]->trace_id = decode_hex(converter, ids->trace);
	}
	tables->n_attributes = converter->attributes.count + 1;
	tables->attributes =
		part_messages(&converter->used, &otlp__attribute__descriptor, tables->n_attributes);
	for (uint32_t i = 0; i < converter->attributes.count; i++) {
		const struct attribute *in = interner_key(&converter->attributes, i, NULL);
		const char *key =
			interner_key(&converter->used.strings, (uint32_t)in->key_index, NULL);

		tables->attributes[i + 1]->key_index = (int32_t)in->key_index;
		tables->attributes[i + 1]->value = new_value(converter, key, in->value);
	}
	tables->n_stacks = converter->stacks.count + 1;
	tables->stacks =
		part_messages(&converter->used, &otlp__stack__descriptor, tables->n_stacks);
	for (uint32_t i = 0; i < converter->stacks.count; i++) {
		Otlp__Stack *stack = tables->stacks[i + 1];
		size_t size;

		stack->location_indices = (int32_t *)interner_key(&converter->stacks, i, &size);
		stack->n_location_indices = size / sizeof(int32_t);
	}
	tables->strings = part_all_strings(&converter->used, &tables->n_strings);
}

static Otlp__Resource *new_resource(struct converter *converter, const struct profile_part *part)
{
	const struct profile *profile = converter->profile;
	Otlp__Resource *resource = part_message(&converter->used, &otlp__resource__descriptor);

	resource->n_attributes = part->omitted_label_count;
	resource->attributes = part_messages(&converter->used, &otlp__key_value__descriptor,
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

static void convert_part(struct converter *converter, const struct profile_part *part,
			 Otlp__ResourceProfiles *out)
{
	out->resource = new_resource(converter, part);
	out->n_scopes = 1;
	out->scopes = part_messages(&converter->used, &otlp__scope_profiles__descriptor, 1);

	Otlp__ScopeProfiles *scoped = out->scopes[0];
	scoped->scope = part_message(&converter->used, &otlp__scope__descriptor);
	scoped->scope->name = "ringprof";
	scoped->scope->version = RINGPROF_VERSION;
	scoped->n_profiles = 1;
	scoped->profiles = part_messages(&converter->used, &otlp__profile__descriptor, 1);
	convert_profile(converter, part, scoped->profiles[0]);
}

void otlp_encode(const struct profile *profile, const struct profile_part *parts, size_t part_count,
		 bool is_standard, struct buffer *out)
{
	struct converter converter = {.profile = profile,
				      .is_standard = is_standard,
				      .dictionary = OTLP__DICTIONARY__INIT};
	Otlp__Request request = OTLP__REQUEST__INIT;

	part_tables_init(&converter.used, profile);
	request.n_resources = part_count;
	request.resources =
		part_messages(&converter.used, &otlp__resource_profiles__descriptor, part_count);
	/* Each step fills the tables that the later ones write out. */
	for (size_t i = 0; i < part_count; i++)
		convert_part(&converter, &parts[i], request.resources[i]);
	convert_mappings(&converter);
	convert_locations(&converter);
	convert_functions(&converter);
	write_interned(&converter);

	request.dictionary = &converter.dictionary;
	otlp__request__pack(&request, buffer_extend(out, otlp__request__get_packed_size(&request)));
	part_tables_fini(&converter.used);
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

/* The server repeats a mapping for each sample whose stack has it, and counts "no mapping" as one.
 */
size_t otlp_growth_bytes(const struct profile *profile, const struct profile_part *part)
{
	AUTO_FREE size_t *counted_in =
		memory_zeroed((size_t)profile->mappings.count + 1, sizeof *counted_in);
	size_t frame_count = 0;
	size_t bytes = 0;

	for (size_t i = 0; i < part->sample_count; i++) {
		size_t depth;
		const uint32_t *stack = profile_sample_stack(profile, part->samples[i], &depth);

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
	return bytes + MAPPING_ID_BYTES * MIN(frame_count, profile->locations.count);
}
