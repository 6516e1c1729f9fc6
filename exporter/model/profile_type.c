#include "exporter/model/profile_type.h"
#include "shm/base/clock.h"
#include "shm/ring/layout.h"

#include <stdio.h>
#include <string.h>

static const struct measure weights[PROFILE_TYPE_COUNT] = {
	{"cpu", "nanoseconds", "CPU time", PROFILE_CPU, false},
	{"wall", "nanoseconds", "Wall time", PROFILE_WALL, false},
	{"alloc_space", "bytes", "Allocated memory", PROFILE_ALLOC, false},
	{"inuse_space", "bytes", "Memory in use", PROFILE_INUSE, false},
};

static const struct measure counts[PROFILE_TYPE_COUNT] = {
	{"samples", "count", "Samples", PROFILE_CPU, true},
	{"samples", "count", "Wall samples", PROFILE_WALL, true},
	{"alloc_objects", "count", "Allocated objects", PROFILE_ALLOC, true},
	{"inuse_objects", "count", "Objects in use", PROFILE_INUSE, true},
};

const struct measure *const measures[] = {
	&weights[PROFILE_CPU],
	&weights[PROFILE_WALL],
	&weights[PROFILE_INUSE],
	&counts[PROFILE_INUSE],
	&weights[PROFILE_ALLOC],
	&counts[PROFILE_ALLOC],
	NULL,
};

const struct measure *measure_weight(enum profile_type type)
{
	return &weights[type];
}

const struct measure *measure_count(enum profile_type type)
{
	return &counts[type];
}

const struct measure *measure_named(const char *name)
{
	const struct measure *const *measure = measures;

	while (*measure && strcmp((*measure)->name, name) != 0)
		measure++;
	return *measure;
}

const struct measure *measure_first(unsigned types)
{
	for (const struct measure *const *measure = measures; *measure; measure++)
		if (types & TYPE_BIT((*measure)->type))
			return *measure;
	return &weights[PROFILE_CPU];
}

uint64_t measure_value(const struct measure *measure, struct profile_values values)
{
	return measure->is_count ? values.count : values.weight;
}

struct amount_text measure_format(const struct measure *measure, double amount)
{
	static const char *const byte_units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	double size = amount < 0 ? -amount : amount;
	struct amount_text out;
	int step = 0;

	if (measure->is_count) {
		snprintf(out.text, sizeof out.text, "%.0f", amount);
	} else if (TYPE_BIT(measure->type) & TYPES_MEMORY) {
		for (; size >= 1000 && step < 6; step++) {
			size /= 1024;
			amount /= 1024;
		}
		snprintf(out.text, sizeof out.text, "%.*f%s", step ? 1 + (size < 10) : 0, amount,
			 byte_units[step]);
	} else if (size < NS_PER_SECOND) {
		snprintf(out.text, sizeof out.text, "%.1fms", amount / NS_PER_MS);
	} else {
		snprintf(out.text, sizeof out.text, "%.*fs", size < 1000.0 * NS_PER_SECOND ? 2 : 0,
			 amount / NS_PER_SECOND);
	}
	return out;
}

const char *profile_type_kind(enum profile_type type)
{
	return TYPE_BIT(type) & TYPES_MEMORY ? "heap" : weights[type].name;
}

unsigned profile_type_kin(enum profile_type type)
{
	return TYPE_BIT(type) & TYPES_MEMORY ? TYPES_MEMORY : TYPE_BIT(type);
}

unsigned profile_types_recorded(uint32_t profiles)
{
	return (profiles == 0 || profiles & SEGMENT_PROFILE_CPU ? TYPE_BIT(PROFILE_CPU) : 0) |
	       (profiles & SEGMENT_PROFILE_WALL ? TYPE_BIT(PROFILE_WALL) : 0) |
	       (profiles & SEGMENT_PROFILE_HEAP ? TYPES_MEMORY : 0);
}

_Static_assert(RECORD_WALL - RECORD_CPU == PROFILE_WALL &&
		       RECORD_ALLOC - RECORD_CPU == PROFILE_ALLOC &&
		       RECORD_INUSE - RECORD_CPU == PROFILE_INUSE,
	       "types are in the order of their records");

enum profile_type profile_type_of_record(uint32_t record_type)
{
	return record_type - RECORD_CPU < PROFILE_TYPE_COUNT ? record_type - RECORD_CPU
							     : PROFILE_TYPE_COUNT;
}

uint8_t profile_type_record(enum profile_type type)
{
	return (uint8_t)(RECORD_CPU + type);
}
