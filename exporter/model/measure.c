#include "exporter/model/measure.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <string.h>

uint64_t profile_sum(uint64_t left, uint64_t right)
{
	uint64_t sum;

	return __builtin_add_overflow(left, right, &sum) || sum > INT64_MAX ? INT64_MAX : sum;
}

uint64_t profile_share(uint64_t value, uint64_t part, uint64_t whole)
{
	__extension__ typedef unsigned __int128 wide;

	return (uint64_t)((wide)value * part / whole);
}

void profile_values_add(struct profile_values *sum, struct profile_values values)
{
	sum->count = profile_sum(sum->count, values.count);
	sum->weight = profile_sum(sum->weight, values.weight);
}

const struct measure *measure_weight(enum profile_type type)
{
	return &profile_type_table[type].weight;
}

const struct measure *measure_count(enum profile_type type)
{
	return &profile_type_table[type].count;
}

static void add_measures(struct measure_list *list, unsigned types, bool gauges)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		if (types & TYPE_BIT(type) && profile_type_table[type].is_gauge == gauges) {
			list->items[list->count++] = measure_weight(type);
			list->items[list->count++] = measure_count(type);
		}
	}
}

struct measure_list measures_of(unsigned types)
{
	struct measure_list list = {.count = 0};

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		unsigned kind = types & profile_types_of_same_kind(type);

		add_measures(&list, kind, true);
		add_measures(&list, kind, false);
		types &= ~kind;
	}
	return list;
}

struct measure_list measures_to_choose(unsigned types)
{
	struct measure_list all = measures_of(types);
	struct measure_list list = {.count = 0};

	for (size_t i = 0; i < all.count; i++)
		if (!all.items[i]->is_count || profile_type_table[all.items[i]->type].weighs_bytes)
			list.items[list.count++] = all.items[i];
	return list;
}

const struct measure *measure_named(const char *name)
{
	struct measure_list list = measures_to_choose(TYPES_ALL);

	for (size_t i = 0; i < list.count; i++)
		if (strcmp(list.items[i]->name, name) == 0)
			return list.items[i];
	return NULL;
}

const struct measure *measure_first(unsigned types)
{
	struct measure_list list = measures_of(types);

	return list.count ? list.items[0] : measure_weight(PROFILE_CPU);
}

struct measure_names measure_names(void)
{
	struct measure_list list = measures_to_choose(TYPES_ALL);
	struct measure_names names = {""};

	for (size_t i = 0; i < list.count; i++) {
		size_t used = strlen(names.text);
		const char *separator = i + 1 < list.count ? ", " : " or ";

		snprintf(names.text + used, sizeof names.text - used, "%s%s", i ? separator : "",
			 list.items[i]->name);
	}
	return names;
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
