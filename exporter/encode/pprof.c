#include "exporter/encode/pprof.h"
#include "exporter/base/memory.h"
#include "proto/pprof.pb-c.h"

#include <obstack.h>
#include <stdlib.h>
#include <string.h>

#define obstack_chunk_alloc allocate_chunk
#define obstack_chunk_free free

struct value_names {
	const char *type;
	const char *unit;
};

static const struct value_names count_names = {"samples", "count"};
static const struct value_names weight_names[] = {
	[PROFILE_CPU] = {"cpu", "nanoseconds"},
};

/* Each table of the output is an interner, whose ids are the positions in the output. */
struct encoder {
	const struct profile *profile;
	const struct pprof_part *part;
	struct obstack arena;
	struct interner strings;
	struct interner mappings;  /* of ids in the profile */
	struct interner locations; /* likewise */
	struct interner functions; /* likewise */
	Pprof__Profile message;
};

static void *allocate_chunk(size_t size)
{
	return memory_resize(NULL, size, 1);
}

static void *allocate(struct encoder *encoder, size_t count, size_t size)
{
	return obstack_alloc(&encoder->arena, count * size);
}

/* protobuf-c wants a repeated message as an array of pointers to initialised messages. */
static void *new_messages(struct encoder *encoder, const ProtobufCMessageDescriptor *descriptor,
			  size_t count)
{
	void **messages = allocate(encoder, count, sizeof *messages);

	for (size_t i = 0; i < count; i++) {
		messages[i] = allocate(encoder, 1, descriptor->sizeof_message);
		protobuf_c_message_init(descriptor, messages[i]);
	}
	return messages;
}

static int64_t text_index(struct encoder *encoder, const char *text)
{
	return interner_add(&encoder->strings, text, strlen(text));
}

static int64_t string_index(struct encoder *encoder, uint32_t string)
{
	return text_index(encoder, profile_string(encoder->profile, string));
}

static uint64_t output_id(struct interner *table, uint32_t profile_id)
{
	return (uint64_t)interner_add(table, &profile_id, sizeof profile_id) + 1;
}

static uint32_t profile_id_at(const struct interner *table, uint32_t position)
{
	return *(const uint32_t *)interner_key(table, position, NULL);
}

static void name_value(struct encoder *encoder, Pprof__ValueType *out, struct value_names names)
{
	out->type_index = text_index(encoder, names.type);
	out->unit_index = text_index(encoder, names.unit);
}

static void encode_header(struct encoder *encoder)
{
	Pprof__Profile *out = &encoder->message;
	size_t count = encoder->part->with_counts ? 2 : 1;

	text_index(encoder, "");
	out->n_sample_types = count;
	out->sample_types = new_messages(encoder, &pprof__value_type__descriptor, count);
	if (encoder->part->with_counts)
		name_value(encoder, out->sample_types[0], count_names);
	out->period_type = out->sample_types[count - 1];
	name_value(encoder, out->period_type, weight_names[encoder->profile->type]);
	out->default_sample_type_index = out->period_type->type_index;
	out->period = (int64_t)encoder->profile->period;
	out->time_ns = (int64_t)encoder->part->time_ns;
	out->duration_ns = (int64_t)encoder->profile->duration_ns;
}

static bool is_omitted(const struct pprof_part *part, uint32_t key)
{
	for (size_t i = 0; i < part->omitted_label_count; i++)
		if (part->omitted_labels[i].key == key)
			return true;
	return false;
}

static void encode_sample(struct encoder *encoder, uint32_t id, Pprof__Sample *out)
{
	const struct profile *profile = encoder->profile;
	const struct profile_sample_key *sample = profile_sample(profile, id);
	const uint32_t *stack = profile_stack(profile, sample->stack, &out->n_location_ids);
	size_t label_count;
	const struct profile_label *labels =
		profile_label_set(profile, sample->label_set, &label_count);

	out->location_ids = allocate(encoder, out->n_location_ids, sizeof *out->location_ids);
	for (size_t i = 0; i < out->n_location_ids; i++)
		out->location_ids[i] = output_id(&encoder->locations, stack[i]);

	out->values = allocate(encoder, encoder->message.n_sample_types, sizeof *out->values);
	if (encoder->part->with_counts)
		out->values[out->n_values++] = (int64_t)profile->values[id].count;
	out->values[out->n_values++] = (int64_t)profile->values[id].weight;

	out->labels = new_messages(encoder, &pprof__label__descriptor, label_count);
	for (size_t i = 0; i < label_count; i++) {
		if (is_omitted(encoder->part, labels[i].key))
			continue;
		Pprof__Label *label = out->labels[out->n_labels++];
		label->key_index = string_index(encoder, labels[i].key);
		label->value_index = string_index(encoder, labels[i].value);
	}
}

static void encode_samples(struct encoder *encoder)
{
	Pprof__Profile *out = &encoder->message;

	out->n_samples = encoder->part->sample_count;
	out->samples = new_messages(encoder, &pprof__sample__descriptor, out->n_samples);
	for (size_t i = 0; i < out->n_samples; i++)
		encode_sample(encoder, encoder->part->samples[i], out->samples[i]);
}

static const struct profile_location *location_at(const struct encoder *encoder, uint32_t position)
{
	return profile_location(encoder->profile, profile_id_at(&encoder->locations, position));
}

static void number_mappings(struct encoder *encoder, bool executables)
{
	for (uint32_t i = 0; i < encoder->locations.count; i++) {
		uint32_t id = location_at(encoder, i)->mapping;

		if (id != PROFILE_NO_MAPPING &&
		    (profile_mapping(encoder->profile, id)->is_executable != 0) == executables)
			output_id(&encoder->mappings, id);
	}
}

static void encode_mappings(struct encoder *encoder)
{
	Pprof__Profile *message = &encoder->message;

	number_mappings(encoder, true);
	number_mappings(encoder, false);
	message->n_mappings = encoder->mappings.count;
	message->mappings = new_messages(encoder, &pprof__mapping__descriptor, message->n_mappings);
	for (uint32_t i = 0; i < message->n_mappings; i++) {
		const struct profile_mapping *mapping =
			profile_mapping(encoder->profile, profile_id_at(&encoder->mappings, i));
		Pprof__Mapping *out = message->mappings[i];

		/* A mapping spans its whole module, so it starts at file offset 0. */
		out->id = i + 1;
		out->start = mapping->start;
		out->end = mapping->end;
		out->path_index = string_index(encoder, mapping->path);
		out->build_id_index = string_index(encoder, mapping->build_id);
	}
}

/* Every location has a name, if only module+offset. Saying so also keeps pprof from replacing that
 * with the nearest exported symbol. */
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

	message->n_locations = encoder->locations.count;
	message->locations =
		new_messages(encoder, &pprof__location__descriptor, message->n_locations);
	for (uint32_t i = 0; i < message->n_locations; i++) {
		const struct profile_location *location = location_at(encoder, i);
		Pprof__Location *out = message->locations[i];

		out->id = i + 1;
		out->address = location->address;
		if (location->mapping != PROFILE_NO_MAPPING) {
			out->mapping_id = output_id(&encoder->mappings, location->mapping);
			note_symbols(encoder->profile, location,
				     message->mappings[out->mapping_id - 1]);
		}
		out->n_lines = location->line_count;
		out->lines = new_messages(encoder, &pprof__line__descriptor, out->n_lines);
		for (size_t at = 0; at < out->n_lines; at++) {
			out->lines[at]->function_id =
				output_id(&encoder->functions, location->lines[at].function);
			out->lines[at]->line = location->lines[at].line;
		}
	}
}

static void encode_functions(struct encoder *encoder)
{
	Pprof__Profile *message = &encoder->message;

	message->n_functions = encoder->functions.count;
	message->functions =
		new_messages(encoder, &pprof__function__descriptor, message->n_functions);
	for (uint32_t i = 0; i < message->n_functions; i++) {
		const struct profile_function *function =
			profile_function(encoder->profile, profile_id_at(&encoder->functions, i));
		Pprof__Function *out = message->functions[i];

		out->id = i + 1;
		out->name_index = string_index(encoder, function->name);
		out->system_name_index = string_index(encoder, function->system_name);
		out->file_index = string_index(encoder, function->file);
		out->start_line = function->start_line;
	}
}

static void encode_strings(struct encoder *encoder)
{
	Pprof__Profile *out = &encoder->message;

	out->n_strings = encoder->strings.count;
	out->strings = allocate(encoder, out->n_strings, sizeof *out->strings);
	for (uint32_t i = 0; i < out->n_strings; i++)
		out->strings[i] = (char *)interner_key(&encoder->strings, i, NULL);
}

void pprof_encode_part(const struct profile *profile, const struct pprof_part *part,
		       struct buffer *out)
{
	struct encoder encoder = {
		.profile = profile, .part = part, .message = PPROF__PROFILE__INIT};

	obstack_init(&encoder.arena);
	/* Each step fills the tables that the later ones write out. */
	encode_header(&encoder);
	encode_samples(&encoder);
	encode_mappings(&encoder);
	encode_locations(&encoder);
	encode_functions(&encoder);
	encode_strings(&encoder);
	pprof__profile__pack(&encoder.message,
			     buffer_extend(out, pprof__profile__get_packed_size(&encoder.message)));

	obstack_free(&encoder.arena, NULL);
	interner_fini(&encoder.strings);
	interner_fini(&encoder.mappings);
	interner_fini(&encoder.locations);
	interner_fini(&encoder.functions);
}

void pprof_encode(const struct profile *profile, struct buffer *out)
{
	uint32_t *samples = memory_zeroed(profile->samples.count, sizeof *samples);
	struct pprof_part whole = {
		.samples = samples,
		.sample_count = profile->samples.count,
		.time_ns = profile->start_ns,
		.with_counts = true,
	};

	for (uint32_t id = 0; id < profile->samples.count; id++)
		samples[id] = id;
	pprof_encode_part(profile, &whole, out);
	free(samples);
}
