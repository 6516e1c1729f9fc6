/* A sample's two values, and how users choose between them and read them. */
#ifndef EXPORTER_MODEL_MEASURE_H
#define EXPORTER_MODEL_MEASURE_H

#include "shm/ring/profile_type.h"

struct profile_values {
	uint64_t count;  /* objects, or timer samples; CPU time that none covers counts 0 */
	uint64_t weight; /* bytes, or nanoseconds */
};

/* Those that users choose among, in the order of precedence. NULL ends them. */
extern const struct measure *const measures[];

const struct measure *measure_weight(enum profile_type type);
const struct measure *measure_count(enum profile_type type);
#define MEASURE_NAMES "cpu, wall, inuse_space, inuse_objects, alloc_space or alloc_objects"

/* NULL when none of `measures` has this name. */
const struct measure *measure_named(const char *name);
/* The first of `measures` that has one of these types, or CPU time. */
const struct measure *measure_first(unsigned types);
uint64_t measure_value(const struct measure *measure, struct profile_values values);

struct amount_text {
	char text[32];
};

/* Such as "1.50s", "12.0MiB" or "7". */
struct amount_text measure_format(const struct measure *measure, double amount);

#endif
