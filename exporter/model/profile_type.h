/* What a sample measures, and what formats and people call that. */
#ifndef EXPORTER_MODEL_PROFILE_TYPE_H
#define EXPORTER_MODEL_PROFILE_TYPE_H

#include <stdbool.h>
#include <stdint.h>

/* Stored in captures. A set of types has a bit for each. */
enum profile_type {
	PROFILE_CPU,
	PROFILE_WALL,
	PROFILE_ALLOC,
	PROFILE_INUSE, /* a state: two readings of one process must never be added up */
	PROFILE_TYPE_COUNT,
};

#define TYPE_BIT(type) (1U << (type))
#define TYPES_MEMORY (TYPE_BIT(PROFILE_ALLOC) | TYPE_BIT(PROFILE_INUSE))
#define TYPES_ALL (TYPE_BIT(PROFILE_TYPE_COUNT) - 1)

struct profile_values {
	uint64_t count;  /* objects, or timer samples; CPU time that none covers counts 0 */
	uint64_t weight; /* bytes, or nanoseconds */
};

/* One of the two values of one type: what pprof calls a sample type. */
struct measure {
	const char *name;
	const char *unit;
	const char *title;
	enum profile_type type;
	bool is_count;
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

/* "cpu", "wall" or "heap": as in the setting that asks for it. */
const char *profile_type_kind(enum profile_type type);
/* The types of the same kind, which one pprof file holds together. */
unsigned profile_type_kin(enum profile_type type);
/* For the bits of enum segment_profile. */
unsigned profile_types_recorded(uint32_t profiles);
/* For an enum record_type. PROFILE_TYPE_COUNT when it is from a later release. */
enum profile_type profile_type_of_record(uint32_t record_type);
uint8_t profile_type_record(enum profile_type type);

#endif
