#include "exporter/source/pprof/pprof_source.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/label_table.h"
#include "exporter/source/pprof/pprof_file.h"
#include "exporter/source/pprof/pprof_types.h"
#include "shm/ring/tag_bytes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Inlined ones included: one small location can stand for many. */
#define MAX_FRAMES 50000000

/* Maps the file's ids, which need not be dense, to the profile's. */
struct id_map {
	MAP(uint32_t);
};

struct import {
	const Pprof__Profile *file;
	const struct sinks *sinks;
	struct diff_input *input;
	struct profile *profile; /* the input's */
	uint32_t *strings;
	struct id_map mappings, functions, locations;
	struct value_source *sources; /* by the input's type */
	uint64_t frames;
	const char *fault; /* the first; once it is set, nothing more is added */
};

static uint32_t string_id(struct import *import, int64_t index)
{
	if (index >= 0 && (uint64_t)index < import->file->n_strings)
		return import->strings[index];
	import->fault = "it is cut short or damaged: it refers to a string that it lacks";
	return 0;
}

static const char *string(struct import *import, int64_t index)
{
	return profile_string(import->profile, string_id(import, index));
}

static void map_put(struct import *import, struct id_map *map, uint64_t theirs, uint32_t ours)
{
	if (map_find(map, &theirs, sizeof theirs))
		import->fault = "it is damaged: it uses one id twice";
	*map_at(map, &theirs, sizeof theirs) = ours;
}

static uint32_t map_get(struct import *import, const struct id_map *map, uint64_t theirs)
{
	const uint32_t *ours = map_find(map, &theirs, sizeof theirs);

	if (!ours)
		import->fault = "it is cut short or damaged: it refers to an id that it lacks";
	return ours ? *ours : 0;
}

static void check_value_type(struct import *import, const Pprof__ValueType *type)
{
	string_id(import, type->type_index);
	string_id(import, type->unit_index);
}

static void add_types(struct import *import)
{
	const Pprof__Profile *file = import->file;

	for (size_t i = 0; i < file->n_sample_types; i++)
		check_value_type(import, file->sample_types[i]);
	if (file->period_type)
		check_value_type(import, file->period_type);
	string_id(import, file->default_sample_type_index);
	if (file->n_sample_types == 0)
		import->fault = "it is not a capture, a ring or a whole pprof profile";
	if (file->n_sample_types > PPROF_MAX_TYPES)
		import->fault = "it has more than the limit of 256 sample types";
	if (!import->fault)
		import->sources = pprof_types_read(file, import->input);
}

/* Named as a live run would: by its module and offset. */
static struct profile_line unnamed_line(struct import *import, uint32_t mapping, uint64_t address)
{
	struct profile *profile = import->profile;
	struct profile_function function = {0};
	char name[320];

	if (mapping == PROFILE_NO_MAPPING)
		snprintf(name, sizeof name, "0x%" PRIx64, address);
	else
		snprintf(name, sizeof name, "%.255s+0x%" PRIx64,
			 basename(profile_string(profile, profile_mapping(profile, mapping)->path)),
			 address - profile_mapping(profile, mapping)->bias);
	function.name = function.system_name = profile_add_string(profile, name);
	return (struct profile_line){profile_add_function(profile, &function), 0};
}

static void add_location(struct import *import, const Pprof__Location *location)
{
	AUTO_FREE struct profile_line *lines = memory_zeroed(location->n_lines + 1, sizeof *lines);
	/* Some tools number a mapping that they never write, and pprof takes that for none. */
	const uint32_t *known =
		map_find(&import->mappings, &location->mapping_id, sizeof location->mapping_id);
	uint32_t mapping = known && location->mapping_id ? *known : PROFILE_NO_MAPPING;
	size_t count = 0;

	for (size_t i = 0; i < location->n_lines; i++) {
		const Pprof__Line *line = location->lines[i];

		if (line->function_id)
			lines[count++] = (struct profile_line){
				map_get(import, &import->functions, line->function_id),
				(uint32_t)line->line};
	}
	if (count == 0 && !import->fault)
		lines[count++] = unnamed_line(import, mapping, location->address);
	if (!import->fault)
		map_put(import, &import->locations, location->id,
			profile_add_location(import->profile, mapping, location->address, lines,
					     count));
}

static void add_definitions(struct import *import)
{
	const Pprof__Profile *file = import->file;

	for (size_t i = 0; i < file->n_mappings; i++) {
		const Pprof__Mapping *given = file->mappings[i];
		struct profile_mapping mapping = {given->start,
						  given->end,
						  given->start - given->file_offset,
						  string_id(import, given->path_index),
						  string_id(import, given->build_id_index),
						  i == 0};

		map_put(import, &import->mappings, given->id,
			profile_add_mapping(import->profile, &mapping));
	}
	for (size_t i = 0; i < file->n_functions; i++) {
		const Pprof__Function *given = file->functions[i];
		struct profile_function function = {
			string_id(import,
				  given->name_index ? given->name_index : given->system_name_index),
			string_id(import, given->system_name_index),
			string_id(import, given->file_index), (uint32_t)given->start_line};

		if (function.name == 0)
			function.name = profile_add_string(import->profile, "[unknown]");
		map_put(import, &import->functions, given->id,
			profile_add_function(import->profile, &function));
	}
	for (size_t i = 0; i < file->n_locations && !import->fault; i++)
		add_location(import, file->locations[i]);
}

/* Returns the depth, which is at least 1. */
static size_t read_stack(struct import *import, const Pprof__Sample *sample, uint32_t *locations)
{
	size_t count = 0;

	for (; count < sample->n_location_ids && !import->fault; count++) {
		locations[count] = map_get(import, &import->locations, sample->location_ids[count]);
		if (!import->fault)
			import->frames +=
				profile_location(import->profile, locations[count])->line_count;
		if (import->frames > MAX_FRAMES)
			import->fault = "its stacks hold more than the limit of 50 million frames";
	}
	if (count == 0)
		locations[count++] = profile_add_marker(import->profile, "[unknown]");
	return count;
}

static struct buffer read_labels(struct import *import, const Pprof__Sample *sample)
{
	struct buffer tags = {0};

	for (size_t i = 0; i < sample->n_labels && i < LABELS_MAX_KEYS; i++) {
		const char *key = string(import, sample->labels[i]->key_index);
		const char *value = string(import, sample->labels[i]->value_index);

		label_append(&tags, key, (uint8_t)text_prefix_bytes(key, TAG_MAX_KEY_BYTES), value,
			     (uint16_t)text_prefix_bytes(value, TAG_MAX_VALUE_BYTES));
	}
	return tags;
}

static void emit_sample(struct import *import, const Pprof__Sample *sample)
{
	double values[PPROF_MAX_TYPES + 1]; /* pprof_types_read may add a type */

	if (sample->n_values != import->file->n_sample_types) {
		import->fault = "it is damaged: a sample has the wrong number of values";
		return;
	}
	for (size_t i = 0; i < import->input->type_count; i++)
		values[i] = (double)sample->values[import->sources[i].index] *
			    import->sources[i].factor;

	AUTO_FREE uint32_t *locations =
		memory_zeroed(sample->n_location_ids + 1, sizeof *locations);
	size_t depth = read_stack(import, sample, locations);
	AUTO(buffer) tags = read_labels(import, sample);
	if (!import->fault)
		sinks_emit(import->sinks, &(struct event){.kind = EVENT_IMPORTED_SAMPLE,
							  .tag_bytes = (uint32_t)tags.size,
							  .tags = tags.bytes,
							  .imported = {locations, depth, values}});
}

int pprof_source_emit(const char *path, struct diff_input *input, const struct sinks *sinks,
		      struct error *error)
{
	Pprof__Profile *file;
	int result = pprof_file_read(path, &file, error);

	if (result < 0)
		return result;
	struct import import = {
		.file = file, .sinks = sinks, .input = input, .profile = input->profile};
	import.strings = memory_zeroed(file->n_strings, sizeof *import.strings);
	for (size_t i = 0; i < file->n_strings; i++)
		import.strings[i] = profile_add_string(import.profile, file->strings[i]);
	add_types(&import);
	if (!import.fault)
		add_definitions(&import);
	for (size_t i = 0; i < file->n_samples && !import.fault; i++)
		emit_sample(&import, file->samples[i]);

	map_fini(&import.mappings);
	map_fini(&import.functions);
	map_fini(&import.locations);
	free(import.strings);
	free(import.sources);
	pprof__profile__free_unpacked(file, NULL);
	return import.fault ? error_set(error, -EBADMSG, "%s", import.fault) : 0;
}
