#include "shm/ring/profile_type.h"

_Static_assert(RECORD_TYPE_END - RECORD_CPU == PROFILE_TYPE_COUNT, "one record type for each row");

const struct profile_type_info profile_type_table[PROFILE_TYPE_COUNT] = {
	[PROFILE_CPU] =
		{
			.name = "cpu",
			.label = "CPU",
			.kind = "cpu",
			.kind_bit = SEGMENT_PROFILE_CPU,
			.dropped_count = COUNTER_DROPPED_RECORDS,
			.dropped_weight = COUNTER_DROPPED_CPU_NS,
			.weight = {"cpu", "nanoseconds", "CPU time", PROFILE_CPU, false},
			.count = {"samples", "count", "Samples", PROFILE_CPU, true},
			.series = "process_cpu",
			.route = "/debug/pprof/profile",
			.noun = "CPU time",
			.phrase = "of CPU time",
		},
	[PROFILE_WALL] =
		{
			.name = "wall",
			.label = "Wall",
			.kind = "wall",
			.kind_bit = SEGMENT_PROFILE_WALL,
			.dropped_count = COUNTER_DROPPED_WALL_RECORDS,
			.dropped_weight = COUNTER_DROPPED_WALL_NS,
			.weight = {"wall", "nanoseconds", "Wall time", PROFILE_WALL, false},
			.count = {"samples", "count", "Wall samples", PROFILE_WALL, true},
			.series = "wall",
			.series_words = "wall time",
			.route = "/debug/pprof/wall",
			.noun = "wall time",
			.phrase = "of wall time",
			.help = {.weight = "Threads' wall time", .lost = "Wall time"},
		},
	[PROFILE_ALLOC] =
		{
			.name = "alloc",
			.label = "Allocated",
			.kind = "heap",
			.kind_bit = SEGMENT_PROFILE_HEAP,
			.dropped_count = COUNTER_DROPPED_ALLOC_OBJECTS,
			.dropped_weight = COUNTER_DROPPED_ALLOC_BYTES,
			.weighs_bytes = true,
			.weight = {"alloc_space", "bytes", "Allocated memory", PROFILE_ALLOC,
				   false},
			.count = {"alloc_objects", "count", "Allocated objects", PROFILE_ALLOC,
				  true},
			.series = "memory",
			.route = "/debug/pprof/allocs",
			.noun = "allocations",
			.phrase = "allocated",
			.help = {"Allocations", "Allocated bytes", "Allocated bytes"},
		},
	[PROFILE_INUSE] =
		{
			.name = "inuse",
			.label = "In use",
			.kind = "heap",
			.kind_bit = SEGMENT_PROFILE_HEAP,
			.is_gauge = true,
			.weighs_bytes = true,
			.weight = {"inuse_space", "bytes", "Memory in use", PROFILE_INUSE, false},
			.count = {"inuse_objects", "count", "Objects in use", PROFILE_INUSE, true},
			.series = "memory",
			.route = "/debug/pprof/heap",
			.phrase = "in use at the end",
		},
};

unsigned profile_types_recorded(uint32_t profiles)
{
	unsigned types = 0;

	if (profiles == 0)
		return TYPE_BIT(PROFILE_CPU);
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (profiles & profile_type_table[type].kind_bit)
			types |= TYPE_BIT(type);
	return types;
}

unsigned profile_types_in_lanes(uint32_t profiles)
{
	unsigned types = profile_types_recorded(profiles);

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (profile_type_table[type].is_gauge)
			types &= ~TYPE_BIT(type);
	return types;
}

unsigned profile_types_of_same_kind(enum profile_type type)
{
	return profile_types_recorded(profile_type_table[type].kind_bit);
}

unsigned profile_types_gauges(void)
{
	unsigned types = 0;

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (profile_type_table[type].is_gauge)
			types |= TYPE_BIT(type);
	return types;
}
