#include "tools/command/diff/pprof_types.h"
#include "exporter/base/memory.h"
#include "tools/command/diff/units.h"

#include <string.h>

struct reading {
	const Pprof__Profile *file;
	struct diff_input *input;
	struct value_source *sources;
	const char *period_name;
};

static const char *text_at(const struct reading *reading, int64_t index)
{
	struct profile *profile = reading->input->profile;

	return profile_string(profile, profile_add_string(profile, reading->file->strings[index]));
}

static const char *alias_of(const struct reading *reading, const char *name)
{
	static const char *const aliases[][2] = {
		{"sample", "samples"}, {"space", "inuse_space"}, {"objects", "inuse_objects"}};

	for (size_t i = 0; i < sizeof aliases / sizeof *aliases; i++)
		if (strcmp(name, aliases[i][0]) == 0)
			return aliases[i][1];
	/* As fgprof writes it. */
	if (strcmp(name, "time") == 0 && strcmp(reading->period_name, "wallclock") == 0)
		return "wall";
	return name;
}

static void add_type(struct reading *reading, const char *name, struct unit unit, size_t index)
{
	struct diff_input *input = reading->input;
	const struct measure *ours = measure_named(name);

	reading->sources[input->type_count] = (struct value_source){index, unit.factor};
	input->types[input->type_count++] = (struct sample_type){
		.name = name,
		.alias = alias_of(reading, name),
		.title = ours && strcmp(ours->unit, unit.base) == 0 ? ours->title : name,
		.unit = unit.base,
	};
}

static struct sample_type *find_type(const struct diff_input *input, const char *alias,
				     const char *unit)
{
	for (struct sample_type *type = input->types; type < input->types + input->type_count;
	     type++)
		if (strcmp(type->alias, alias) == 0 && strcmp(type->unit, unit) == 0)
			return type;
	return NULL;
}

/* Without a column of its own, time is a count of samples with a period of that time. */
static void add_time_of_period(struct reading *reading, const struct sample_type *samples)
{
	const Pprof__Profile *file = reading->file;
	const char *name = reading->period_name;

	if (file->period <= 0 || (strcmp(name, "cpu") != 0 && strcmp(name, "wall") != 0))
		return;

	struct unit unit = unit_named(text_at(reading, file->period_type->unit_index));
	unit.factor *= (double)file->period;
	if (strcmp(unit.base, UNIT_TIME) == 0 && !find_type(reading->input, name, UNIT_TIME))
		add_type(reading, name, unit, (size_t)(samples - reading->input->types));
}

struct value_source *pprof_types_read(const Pprof__Profile *file, struct diff_input *input)
{
	struct reading reading = {
		file, input, memory_zeroed(file->n_sample_types + 1, sizeof *reading.sources), ""};

	input->types = memory_zeroed(file->n_sample_types + 1, sizeof *input->types);
	if (file->period_type)
		reading.period_name = text_at(&reading, file->period_type->type_index);
	for (size_t i = 0; i < file->n_sample_types; i++) {
		const char *name = text_at(&reading, file->sample_types[i]->type_index);
		struct unit unit = unit_named(text_at(&reading, file->sample_types[i]->unit_index));

		add_type(&reading, *name ? name : unit.base, unit, i);
		if (*name && !input->named_default &&
		    strcmp(name, text_at(&reading, file->default_sample_type_index)) == 0)
			input->named_default = &input->types[i];
	}
	input->main_type = input->named_default ? input->named_default
						: &input->types[file->n_sample_types - 1];

	struct sample_type *samples = find_type(input, "samples", UNIT_COUNT);
	if (samples) {
		add_time_of_period(&reading, samples);

		bool is_wall =
			find_type(input, "wall", UNIT_TIME) && !find_type(input, "cpu", UNIT_TIME);
		samples->title = measure_count(is_wall ? PROFILE_WALL : PROFILE_CPU)->title;
	}
	return reading.sources;
}
