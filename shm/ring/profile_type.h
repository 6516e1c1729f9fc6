/*
 * The table of profile types. Everything that differs between types is a column here, so that the
 * ring's writer, the exporter and the commands need no list of their own.
 */
#ifndef SHM_RING_PROFILE_TYPE_H
#define SHM_RING_PROFILE_TYPE_H

#include "shm/ring/layout.h"

/* In the order of enum record_type. Stored in captures and spools: never renumber. */
enum profile_type {
	PROFILE_CPU,
	PROFILE_WALL,
	PROFILE_ALLOC,
	PROFILE_INUSE,
	PROFILE_TYPE_COUNT,
};

/* A set of types has one bit for each. */
#define TYPE_BIT(type) (1U << (type))
#define TYPES_MEMORY (TYPE_BIT(PROFILE_ALLOC) | TYPE_BIT(PROFILE_INUSE))
#define TYPES_ALL (TYPE_BIT(PROFILE_TYPE_COUNT) - 1)

/* One of a type's two values: what pprof calls a sample type. */
struct measure {
	const char *name;
	const char *unit;
	const char *title;
	enum profile_type type;
	bool is_count;
};

struct profile_type_info {
	const char *name;  /* its key in JSON */
	const char *label; /* starts its line in the commands' summaries */
	/* The word for it in --profile, and that word's bit. Types of one kind are recorded
	 * together, and share a pprof file. */
	const char *kind;
	enum segment_profile kind_bit;

	bool weighs_bytes; /* and counts objects. Otherwise it weighs time, and counts samples */
	/* A gauge is read from a table in the ring, and each reading replaces the one before. Any
	 * other type is written to lanes of its own, and its samples add up over time. */
	bool is_gauge;
	/* Where the host counts the records that found no free lane. Not for a gauge. */
	enum segment_counter dropped_count, dropped_weight;

	struct measure weight, count;

	const char *series;       /* Pyroscope's __name__ */
	const char *series_words; /* what messages call the series, if not by that name */
	const char *route;        /* of its HTTP endpoint */
	const char *noun;         /* what a hint calls its samples. Not for a gauge */
	const char *phrase; /* follows its total in a run's summary, as in "1.50s of CPU time" */
	/* What the help on /metrics calls its totals. CPU has metrics of its own, a gauge has none,
	 * and `count` is only for a type that weighs bytes. */
	struct {
		const char *count, *weight, *lost;
	} help;
};

extern const struct profile_type_info profile_type_table[PROFILE_TYPE_COUNT];

/* For an enum record_type. Returns PROFILE_TYPE_COUNT for a type from a later release. */
static inline enum profile_type profile_type_of_record(uint32_t record_type)
{
	return record_type - RECORD_CPU < PROFILE_TYPE_COUNT ? record_type - RECORD_CPU
							     : PROFILE_TYPE_COUNT;
}

static inline uint8_t profile_type_record(enum profile_type type)
{
	return (uint8_t)(RECORD_CPU + type);
}

/* The set of types that a ring records, given its identity's `profiles`. */
unsigned profile_types_recorded(uint32_t profiles);
/* The same, without the gauges. */
unsigned profile_types_in_lanes(uint32_t profiles);
unsigned profile_types_gauges(void);
/* The set of types that are of the same kind as this one, itself included. */
unsigned profile_types_of_same_kind(enum profile_type type);

#endif
