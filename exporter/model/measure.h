/* A sample's two values: how they are added, how users choose one, and how it is printed. */
#ifndef EXPORTER_MODEL_MEASURE_H
#define EXPORTER_MODEL_MEASURE_H

#include "shm/ring/profile_type.h"

#include <stddef.h>

#define MEASURE_MAX_COUNT (2 * PROFILE_TYPE_COUNT)

struct profile_values {
	uint64_t count;  /* objects, or timer samples; 0 for CPU time that no sample covers */
	uint64_t weight; /* bytes, or nanoseconds */
};

/* Adds two values. The sum saturates at INT64_MAX, the most that pprof holds. */
uint64_t profile_sum(uint64_t left, uint64_t right);
/* `value` times `part` over `whole`, with no overflow on the way. */
uint64_t profile_share(uint64_t value, uint64_t part, uint64_t whole);
void profile_values_add(struct profile_values *sum, struct profile_values values);

const struct measure *measure_weight(enum profile_type type);
const struct measure *measure_count(enum profile_type type);
uint64_t measure_value(const struct measure *measure, struct profile_values values);

struct measure_list {
	const struct measure *items[MEASURE_MAX_COUNT];
	size_t count;
};

/* The weight and the count of each of these types. The types are in the order in which a default is
 * chosen: that of the table, except that a gauge comes before the other types of its kind. */
struct measure_list measures_of(unsigned types);
/* The same without the counts of timer samples, which users can't choose. */
struct measure_list measures_to_choose(unsigned types);
/* NULL when users can choose no measure of this name. */
const struct measure *measure_named(const char *name);
/* The default measure for these types, or CPU time for none. */
const struct measure *measure_first(unsigned types);

struct measure_names {
	char text[32 * MEASURE_MAX_COUNT];
};

/* The names that measure_named() knows, for a message: "cpu, wall, ... or alloc_objects". */
struct measure_names measure_names(void);

struct amount_text {
	char text[32];
};

/* Such as "1.50s", "12.0MiB" or "7". */
struct amount_text measure_format(const struct measure *measure, double amount);

#endif
