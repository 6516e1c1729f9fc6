#include "exporter/model/measure.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <string.h>

const struct measure *const measures[] = {
	&profile_type_table[PROFILE_CPU].weight,
	&profile_type_table[PROFILE_WALL].weight,
	&profile_type_table[PROFILE_INUSE].weight,
	&profile_type_table[PROFILE_INUSE].count,
	&profile_type_table[PROFILE_ALLOC].weight,
	&profile_type_table[PROFILE_ALLOC].count,
	NULL,
};

const struct measure *measure_weight(enum profile_type type)
{
	return &profile_type_table[type].weight;
}

const struct measure *measure_count(enum profile_type type)
{
	return &profile_type_table[type].count;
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
	return &profile_type_table[PROFILE_CPU].weight;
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
	} else if (profile_type_table[measure->type].weighs_bytes) {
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
