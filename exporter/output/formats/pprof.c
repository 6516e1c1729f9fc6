#include "exporter/output/formats/pprof.h"
#include "exporter/base/memory.h"
#include "proto/pprof.pb-c.h"

#include <string.h>
#include <xxhash.h>

/* Page-aligned, and low enough for readers that take addresses as signed. */
#define HASHED_BASE_MASK UINT64_C(0x3ffffffffffff000)
#define HASHED_FRAME_BIT (UINT64_C(1) << 62)

struct encoder {
	const struct profile *profile;
	const struct profile_part *part;
	const struct measure *columns[MEASURE_MAX_COUNT];
	struct part_tables tables;
	Pprof__Profile message;
};

static void name_value(struct encoder *encoder, Pprof__ValueType *out, const char *name,
		       const char *unit)
{
	out->type_index = part_text(&encoder->tables, name);
	out->unit_index = part_text(&encoder->tables, unit);
}

static void encode_header(struct encoder *encoder)
{
	Pprof__Profile *out = &encoder->message;
	const struct profile_part *part = encoder->part;
	size_t count = 0;

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		if (part->types & TYPE_BIT(type) && part->with_counts)
			encoder->columns[count++] = measure_count(type);
		if (part->types & TYPE_BIT(type))
			encoder->columns[count++] = measure_weight(type);
	}
	out->n_sample_types = count;
	out->sample_types =
		part_messages(&encoder->tables, &pprof__value_type__descriptor, count + 1);
	for (size_t i = 0; i < count; i++)
		name_value(encoder, out->sample_types[i], encoder->columns[i]->name,
			   encoder->columns[i]->unit);
	out->default_sample_type_index = part_text(&encoder->tables, part->default_measure->name);

	struct part_period period = part_period(encoder->profile, part);
	out->period_type = out->sample_types[count];
	name_value(encoder, out->period_type, period.name, period.unit);
	out->period = (int64_t)period.value;
	out->time_ns = (int64_t)encoder->part->time_ns;
	out->duration_ns = (int64_t)encoder->profile->duration_ns;
}

/* Changes `id` to the sample of this type that has the same stack and labels, if there is one. */
static bool find_same_stack(const struct profile *profile, enum profile_type type, uint32_t *id)
{
	struct profile_sample_key key = *profile_sample(profile, *id);

	if (key.type == type)
		return true;
	key.type = type;
	return interner_find(&profile->samples, &key, sizeof key, id);
}

static void encode_sample(struct encoder *encoder, uint32_t id, Pprof__Sample *out)
{
	const struct profile *profile = encoder->profile;
	const struct profile_sample_key *sample = profile_sample(profile, id);
	const uint32_t *stack = profile_stack(profile, sample->stack, &out->n_location_ids);
	size_t label_count;
	const struct profile_label *labels =
		profile_label_set(profile, sample->label_set, &label_count);

	out->location_ids =
		part_allocate(&encoder->tables, out->n_location_ids * sizeof *out->location_ids);
	for (size_t i = 0; i < out->n_location_ids; i++)
		out->location_ids[i] = part_table_number(&encoder->tables.locations, stack[i]);
	out->values = part_allocate(&encoder->tables,
				    encoder->message.n_sample_types * sizeof *out->values);
	for (; out->n_values < encoder->message.n_sample_types; out->n_values++) {
		const struct measure *column = encoder->columns[out->n_values];
		uint32_t other = id;

		out->values[out->n_values] =
			find_same_stack(profile, column->type, &other)
				? (int64_t)measure_value(column, profile->values[other])
				: 0;
	}
	out->labels = part_messages(&encoder->tables, &pprof__label__descriptor, label_count);
	for (size_t i = 0; i < label_count; i++) {
		if (part_omits_label(encoder->part, labels[i].key))
			continue;
		Pprof__Label *label = out->labels[out->n_labels++];
		label->key_index = part_string(&encoder->tables, labels[i].key);
		label->value_index = part_string(&encoder->tables, labels[i].value);
	}
}

static void encode_samples(struct encoder *encoder)
{
	Pprof__Profile *out = &encoder->message;

	out->n_samples = encoder->part->sample_count;
	out->samples = part_messages(&encoder->tables, &pprof__sample__descriptor, out->n_samples);
	for (size_t i = 0; i < out->n_samples; i++)
		encode_sample(encoder, encoder->part->samples[i], out->samples[i]);
}

static uint64_t hash_string(const struct profile *profile, uint32_t id, uint64_t seed)
{
	const char *text = profile_string(profile, id);

	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static uint64_t base_of(const struct encoder *encoder, const struct profile_mapping *mapping)
{
	const struct profile *profile = encoder->profile;

	if (!encoder->part->with_unique_addresses)
		return 0;
	return hash_string(profile, mapping->path, hash_string(profile, mapping->build_id, 0)) &
	       HASHED_BASE_MASK;
}

static uint64_t address_of(const struct encoder *encoder, const struct profile_location *location)
{
	const struct profile *profile = encoder->profile;
	uint64_t hash = 0;

	if (!encoder->part->with_unique_addresses)
		return location->address;
	if (location->mapping != PROFILE_NO_MAPPING)
		return base_of(encoder, profile_mapping(profile, location->mapping)) +
		       location->address;
	for (uint32_t i = 0; i < location->line_count; i++) {
		const struct profile_function *function =
			profile_function(profile, location->lines[i].function);

		hash ^= (uint64_t)function->start_line << 32 | location->lines[i].line;
		hash = hash_string(profile, function->name,
				   hash_string(profile, function->file, hash));
	}
	return hash >> 2 | HASHED_FRAME_BIT;
}

static void encode_mappings(struct encoder *encoder)
{
	Pprof__Profile *message = &encoder->message;

	part_tables_add_mappings(&encoder->tables);
	message->n_mappings = encoder->tables.mappings.count;
	message->mappings =
		part_messages(&encoder->tables, &pprof__mapping__descriptor, message->n_mappings);
	for (uint32_t i = 0; i < message->n_mappings; i++) {
		const struct profile_mapping *mapping = profile_mapping(
			encoder->profile, part_table_id(&encoder->tables.mappings, i + 1));
		Pprof__Mapping *out = message->mappings[i];

		/* A mapping spans its whole module, so it starts at file offset 0. */
		out->id = i + 1;
		out->start = base_of(encoder, mapping) + mapping->start;
		out->end = base_of(encoder, mapping) + mapping->end;
		out->path_index = part_string(&encoder->tables, mapping->path);
		out->build_id_index = part_string(&encoder->tables, mapping->build_id);
	}
}

/* Every location has a name, if only module+offset. Setting has_functions also keeps pprof from
 * replacing that with the nearest exported symbol. */
static void note_symbols(const struct profile *profile, const struct profile_location *location,
			 Pprof__Mapping *mapping)
{
	mapping->has_functions = true;
	mapping->has_inline_frames |= location->line_count > 1;
	for (uint32_t i = 0; i < location->line_count; i++) {
		const struct profile_line *line = &location->lines[i];

		mapping->has_filenames |= profile_function(profile, line->function)->file != 0;
		mapping->has_line_numbers |= line->line != 0;
	}
}

static void encode_locations(struct encoder *encoder)
{
	Pprof__Profile *message = &encoder->message;

	message->n_locations = encoder->tables.locations.count;
	message->locations =
		part_messages(&encoder->tables, &pprof__location__descriptor, message->n_locations);
	for (uint32_t i = 0; i < message->n_locations; i++) {
		const struct profile_location *location = profile_location(
			encoder->profile, part_table_id(&encoder->tables.locations, i + 1));
		Pprof__Location *out = message->locations[i];

		out->id = i + 1;
		out->address = address_of(encoder, location);
		if (location->mapping != PROFILE_NO_MAPPING) {
			out->mapping_id =
				part_table_number(&encoder->tables.mappings, location->mapping);
			note_symbols(encoder->profile, location,
				     message->mappings[out->mapping_id - 1]);
		}
		out->n_lines = location->line_count;
		out->lines =
			part_messages(&encoder->tables, &pprof__line__descriptor, out->n_lines);
		for (size_t at = 0; at < out->n_lines; at++) {
			out->lines[at]->function_id = part_table_number(
				&encoder->tables.functions, location->lines[at].function);
			out->lines[at]->line = location->lines[at].line;
		}
	}
}

static void encode_functions(struct encoder *encoder)
{
	Pprof__Profile *message = &encoder->message;

	message->n_functions = encoder->tables.functions.count;
	message->functions =
		part_messages(&encoder->tables, &pprof__function__descriptor, message->n_functions);
	for (uint32_t i = 0; i < message->n_functions; i++) {
		const struct profile_function *function = profile_function(
			encoder->profile, part_table_id(&encoder->tables.functions, i + 1));
		Pprof__Function *out = message->functions[i];

		out->id = i + 1;
		out->name_index = part_string(&encoder->tables, function->name);
		out->system_name_index = part_string(&encoder->tables, function->system_name);
		out->file_index = part_string(&encoder->tables, function->file);
		out->start_line = function->start_line;
	}
}

size_t pprof_encode_part(const struct profile *profile, const struct profile_part *part,
			 struct buffer *out)
{
	struct encoder encoder = {
		.profile = profile, .part = part, .message = PPROF__PROFILE__INIT};

	part_tables_init(&encoder.tables, profile);
	/* Each step fills the tables that the later ones write out. */
	encode_header(&encoder);
	encode_samples(&encoder);
	encode_mappings(&encoder);
	encode_locations(&encoder);
	encode_functions(&encoder);
	encoder.message.strings = part_all_strings(&encoder.tables, &encoder.message.n_strings);

	size_t size = pprof__profile__get_packed_size(&encoder.message);
	if (out)
		pprof__profile__pack(&encoder.message, buffer_extend(out, size));
	part_tables_fini(&encoder.tables);
	return size;
}

/* Samples of one kind with the same stack and labels, such as what was allocated there and what is
 * still live, share a row: that of the first type. A gauge that reads zero needs no row. */
static bool has_own_row(const struct profile *profile, unsigned types, uint32_t id)
{
	enum profile_type type = profile_sample(profile, id)->type;

	for (enum profile_type earlier = 0; earlier < type; earlier++)
		if (types & TYPE_BIT(earlier) && find_same_stack(profile, earlier, &(uint32_t){id}))
			return false;
	return !profile_type_table[type].is_gauge || profile->values[id].count ||
	       profile->values[id].weight;
}

static void encode_whole(const struct profile *profile, const struct measure *measure,
			 bool with_unique_addresses, struct buffer *out)
{
	AUTO_FREE uint32_t *samples = memory_zeroed(profile->samples.count, sizeof *samples);
	unsigned kind = profile_types_of_same_kind(measure->type);
	struct profile_part whole = {
		.types = kind & (profile->types | ~profile->unknown_types),
		.samples = samples,
		.time_ns = profile->start_ns,
		.with_unique_addresses = with_unique_addresses,
		.with_counts = true,
		.default_measure = measure,
	};

	for (uint32_t id = 0; id < profile->samples.count; id++)
		if (whole.types & TYPE_BIT(profile_sample(profile, id)->type) &&
		    has_own_row(profile, kind, id))
			samples[whole.sample_count++] = id;
	pprof_encode_part(profile, &whole, out);
}

void pprof_encode(const struct profile *profile, const struct measure *measure, struct buffer *out)
{
	encode_whole(profile, measure, false, out);
}

void pprof_encode_for_deltas(const struct profile *profile, const struct measure *measure,
			     struct buffer *out)
{
	encode_whole(profile, measure, true, out);
}
