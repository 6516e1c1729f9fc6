/*
 * A subset of a profile's samples, which the pprof and OTLP encoders write as one profile, and the
 * tables that they build its message from.
 */
#ifndef EXPORTER_OUTPUT_FORMATS_PART_H
#define EXPORTER_OUTPUT_FORMATS_PART_H

#include "exporter/model/profile.h"

#include <obstack.h>
#include <protobuf-c/protobuf-c.h>

struct profile_part {
	unsigned types;          /* all of one kind */
	const uint32_t *samples; /* ids in the profile; no two with one stack and label set */
	size_t sample_count;
	/* Left off every sample, by key. The request holds them once, for the whole part. */
	const struct profile_label *omitted_labels;
	size_t omitted_label_count;
	uint64_t time_ns;
	bool with_unique_addresses;            /* see pprof_encode_for_deltas */
	bool with_counts;                      /* a count ahead of each type's weight */
	const struct measure *default_measure; /* the sample type that a viewer shows first */
};

bool part_omits_label(const struct profile_part *part, uint32_t key);

/* How far apart the samples were taken: pprof's period and period type. */
struct part_period {
	const char *name, *unit;
	uint64_t value;
};

struct part_period part_period(const struct profile *profile, const struct profile_part *part);

/* What a message refers to by number. Each but `strings` holds ids in the profile. */
struct part_tables {
	const struct profile *profile;
	struct interner locations, functions, mappings;
	struct interner strings;
	struct obstack arena; /* for the message itself */
};

void part_tables_init(struct part_tables *tables, const struct profile *profile);
void part_tables_fini(struct part_tables *tables);
/* Each gives an index in `strings`, where 0 is "". The second takes one of the profile's. */
int32_t part_text(struct part_tables *tables, const char *text);
int32_t part_string(struct part_tables *tables, uint32_t id);
/* All the strings, as protobuf-c wants them. */
char **part_all_strings(struct part_tables *tables, size_t *count);
/* Adds the profile's `id` to one of the tables if it is new. Returns its number, from 1. */
uint32_t part_table_number(struct interner *table, uint32_t id);
/* The profile's id for a number. */
uint32_t part_table_id(const struct interner *table, uint32_t number);
/* Once all locations are added, adds their mappings. Programs come first, as pprof expects. */
void part_tables_add_mappings(struct part_tables *tables);

/* These allocate until part_tables_fini. protobuf-c wants a repeated message as an array of
 * pointers to initialised messages. */
void *part_allocate(struct part_tables *tables, size_t size);
void *part_message(struct part_tables *tables, const ProtobufCMessageDescriptor *descriptor);
void *part_messages(struct part_tables *tables, const ProtobufCMessageDescriptor *descriptor,
		    size_t count);

#endif
