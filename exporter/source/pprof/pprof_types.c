#include "exporter/source/pprof/pprof_types.h"
#include "exporter/base/memory.h"
#include "exporter/model/diff_input.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define NS_PER_US 1e3

struct unit {
	const char *base; /* one of UNIT_*, or else the name that was given */
	double factor;
};

/* As pprof reads them: in any case, and a kilobyte is 1024 bytes. Words may end in s. */
static const struct {
	const char *word;
	const char *symbols[2];
	struct unit unit;
} known_units[] = {
	{"nanosecond", {"ns", "nanos"}, {UNIT_TIME, 1}},
	{"microsecond", {"us", "\xc2\xb5s"}, {UNIT_TIME, 1e3}},
	{"millisecond", {"ms", "millis"}, {UNIT_TIME, 1e6}},
	{"second", {"s", "sec"}, {UNIT_TIME, 1e9}},
	{"minute", {"min", "mins"}, {UNIT_TIME, 60e9}},
	{"hour", {"hr", "hrs"}, {UNIT_TIME, 3600e9}},
	{"byte", {"b", "by"}, {UNIT_SIZE, 1}},
	{"kilobyte", {"kb", "kib"}, {UNIT_SIZE, 0x1p10}},
	{"megabyte", {"mb", "mib"}, {UNIT_SIZE, 0x1p20}},
	{"gigabyte", {"gb", "gib"}, {UNIT_SIZE, 0x1p30}},
	{"terabyte", {"tb", "tib"}, {UNIT_SIZE, 0x1p40}},
	{"count", {"", "none"}, {UNIT_COUNT, 1}},
	{"sample", {"1", "objects"}, {UNIT_COUNT, 1}},
};

static struct unit unit_named(const char *name)
{
	for (size_t i = 0; i < sizeof known_units / sizeof *known_units; i++) {
		size_t length = strlen(known_units[i].word);

		if ((strncasecmp(name, known_units[i].word, length) == 0 &&
		     (!name[length] || strcasecmp(name + length, "s") == 0)) ||
		    strcasecmp(name, known_units[i].symbols[0]) == 0 ||
		    strcasecmp(name, known_units[i].symbols[1]) == 0)
			return known_units[i].unit;
	}
	return (struct unit){name, 1};
}

struct amount_text unit_format(const char *base, double amount)
{
	double size = amount < 0 ? -amount : amount;
	struct amount_text out;

	if (strcmp(base, UNIT_SIZE) == 0)
		return measure_format(measure_weight(PROFILE_ALLOC), amount);
	if (strcmp(base, UNIT_TIME) != 0)
		return measure_format(measure_count(PROFILE_CPU), amount);
	/* Our own samples are never this short, but a wait for a lock may be. */
	if (size == 0 || size >= NS_PER_MS / 10.0)
		return measure_format(measure_weight(PROFILE_CPU), amount);
	if (size >= NS_PER_US)
		snprintf(out.text, sizeof out.text, "%.1fus", amount / NS_PER_US);
	else
		snprintf(out.text, sizeof out.text, "%.0fns", amount);
	return out;
}

const char *unit_quantity(const char *base)
{
	return strcmp(base, UNIT_TIME) == 0    ? "time"
	       : strcmp(base, UNIT_SIZE) == 0  ? "size"
	       : strcmp(base, UNIT_COUNT) == 0 ? "count"
					       : "amount";
}

struct type_reader {
	const Pprof__Profile *file;
	struct diff_input *input;
	struct value_source *sources;
	const char *period_name;
};

static const char *text_at(const struct type_reader *reader, int64_t index)
{
	struct profile *profile = reader->input->profile;

	return profile_string(profile, profile_add_string(profile, reader->file->strings[index]));
}

static const char *alias_of(const struct type_reader *reader, const char *name)
{
	static const char *const aliases[][2] = {
		{"sample", "samples"}, {"space", "inuse_space"}, {"objects", "inuse_objects"}};

	for (size_t i = 0; i < sizeof aliases / sizeof *aliases; i++)
		if (strcmp(name, aliases[i][0]) == 0)
			return aliases[i][1];
	/* As fgprof writes it. */
	if (strcmp(name, "time") == 0 && strcmp(reader->period_name, "wallclock") == 0)
		return "wall";
	return name;
}

static void add_type(struct type_reader *reader, const char *name, struct unit unit, size_t index)
{
	struct diff_input *input = reader->input;
	const struct measure *ours = measure_named(name);

	reader->sources[input->type_count] = (struct value_source){index, unit.factor};
	input->types[input->type_count++] = (struct sample_type){
		.name = name,
		.alias = alias_of(reader, name),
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

/* A file with a count of samples and a period, but no column of time, gets one: their product. */
static void add_time_of_period(struct type_reader *reader, const struct sample_type *samples)
{
	const Pprof__Profile *file = reader->file;
	const char *name = reader->period_name;

	if (file->period <= 0 || (strcmp(name, "cpu") != 0 && strcmp(name, "wall") != 0))
		return;

	struct unit unit = unit_named(text_at(reader, file->period_type->unit_index));
	unit.factor *= (double)file->period;
	if (strcmp(unit.base, UNIT_TIME) == 0 && !find_type(reader->input, name, UNIT_TIME))
		add_type(reader, name, unit, (size_t)(samples - reader->input->types));
}

struct value_source *pprof_types_read(const Pprof__Profile *file, struct diff_input *input)
{
	struct type_reader reader = {
		file, input, memory_zeroed(file->n_sample_types + 1, sizeof *reader.sources), ""};

	input->types = memory_zeroed(file->n_sample_types + 1, sizeof *input->types);
	if (file->period_type)
		reader.period_name = text_at(&reader, file->period_type->type_index);
	for (size_t i = 0; i < file->n_sample_types; i++) {
		const char *name = text_at(&reader, file->sample_types[i]->type_index);
		struct unit unit = unit_named(text_at(&reader, file->sample_types[i]->unit_index));

		add_type(&reader, *name ? name : unit.base, unit, i);
		if (*name && !input->named_default &&
		    strcmp(name, text_at(&reader, file->default_sample_type_index)) == 0)
			input->named_default = &input->types[i];
	}
	input->main_type = input->named_default ? input->named_default
						: &input->types[file->n_sample_types - 1];

	struct sample_type *samples = find_type(input, "samples", UNIT_COUNT);
	if (samples) {
		add_time_of_period(&reader, samples);

		bool is_wall =
			find_type(input, "wall", UNIT_TIME) && !find_type(input, "cpu", UNIT_TIME);
		samples->title = measure_count(is_wall ? PROFILE_WALL : PROFILE_CPU)->title;
	}
	return reader.sources;
}
