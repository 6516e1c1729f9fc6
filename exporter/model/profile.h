/*
 * Named samples: what every encoder reads. Each table holds an item once, under a dense id from 0,
 * so adding a second window to a profile merges it. Ids follow the order of adding.
 */
#ifndef EXPORTER_MODEL_PROFILE_H
#define EXPORTER_MODEL_PROFILE_H

#include "exporter/base/interner.h"
#include "exporter/model/measure.h"
#include "exporter/model/thread_times.h"

#define PROFILE_NO_MAPPING UINT32_MAX
/* Every label set has this one. */
#define LABEL_SERVICE_NAME "service_name"

/* Fields that hold text are ids in `strings`, where 0 is "". */
struct profile_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t bias;
	uint32_t path;
	uint32_t build_id; /* in hex */
	uint64_t is_executable;
};

struct profile_function {
	uint32_t name;
	uint32_t system_name;
	uint32_t file;
	uint32_t start_line;
};

struct profile_line {
	uint32_t function;
	uint32_t line;
};

struct profile_location {
	uint64_t address; /* within the mapping's range; 0 for a marker such as [lost] */
	uint32_t mapping;
	uint32_t line_count;         /* at least 1 */
	struct profile_line lines[]; /* the innermost inlined function first */
};

struct profile_label {
	uint32_t key;
	uint32_t value;
};

struct profile_sample_key {
	uint32_t stack;
	uint32_t label_set;
	uint32_t type; /* enum profile_type */
};

/* How far apart samples were taken. 0 is unknown. */
struct sampling {
	uint64_t period_ns;
	uint64_t heap_interval_bytes;
};

/* The sampling of each label set, since each process has its own. All zeros is empty. */
struct sampling_table {
	ARRAY(struct sampling); /* by label set */
};

/* Of processes that differ and share a label set, the coarser sampling is kept. */
void sampling_table_add(struct sampling_table *table, uint32_t label_set, struct sampling sampling);
struct sampling sampling_table_get(const struct sampling_table *table, uint32_t label_set);

/* The CPU time whose mode is known. */
struct cpu_split {
	uint64_t user_ns;
	uint64_t kernel_ns;
};

struct profile {
	unsigned types;         /* that were recorded, with samples or without */
	unsigned unknown_types; /* see profile_set_unknown() */
	uint64_t start_ns;      /* CLOCK_REALTIME */
	uint64_t duration_ns;
	uint64_t inuse_ns; /* the time that a server is told for what is in use; 0 for the start */
	uint64_t period;   /* these two hold where `sampling` has nothing to say */
	uint64_t heap_interval_bytes;
	struct sampling_table sampling;
	struct cpu_split cpu_split;
	bool has_thread_sanitizer;     /* in one of its processes */
	struct interner strings;       /* valid UTF-8, without NULs */
	struct interner mappings;      /* struct profile_mapping */
	struct interner functions;     /* struct profile_function */
	struct interner locations;     /* struct profile_location */
	struct interner stacks;        /* uint32_t location ids, leaf first; at least one */
	struct interner label_sets;    /* struct profile_label[], in strcmp order of unique keys */
	struct interner samples;       /* struct profile_sample_key */
	struct profile_values *values; /* by sample id */
	size_t values_capacity;
	struct thread_times thread_times;
	struct timeline *timeline; /* owned; NULL unless an output needs threads and times */
	struct trace *trace;       /* owned; NULL unless an output needs single events */
};

struct profile *profile_new(void);
struct profile *profile_new_at_rate(uint32_t rate_hz);
void profile_free(struct profile *profile);

/* Bytes that are not UTF-8, and NULs, each become U+FFFD. */
uint32_t profile_add_text(struct profile *profile, const void *bytes, size_t size);
uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);
uint32_t profile_add_function(struct profile *profile, const struct profile_function *function);
uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
			      const struct profile_line *lines, size_t line_count);
/* A location that is only a name. */
uint32_t profile_add_marker(struct profile *profile, const char *name);
uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t count);
/* Sorts `labels` in place. Of two with one key the later wins; empty keys and values are left out.
 */
uint32_t profile_add_label_set(struct profile *profile, struct profile_label *labels, size_t count);
/* The same for tags (shm/ring/tag_bytes.h), of which there are at most LABELS_MAX_KEYS + 1. */
uint32_t profile_add_tags(struct profile *profile, const uint8_t *tags, size_t size);
/* Returns the sample's id. */
uint32_t profile_add_sample(struct profile *profile, enum profile_type type, uint32_t stack,
			    uint32_t label_set, struct profile_values values);
/* A sample's value by this measure, which is 0 when it is of another type. */
uint64_t profile_measure(const struct profile *profile, uint32_t sample,
			 const struct measure *measure);
struct profile_values profile_total(const struct profile *profile, enum profile_type type);
/* The coarsest sampling of these samples. */
struct sampling profile_sampling(const struct profile *profile, const uint32_t *samples,
				 size_t count);
/* Removes these from its types, as nothing is known of them and they must not be shown as 0. */
void profile_set_unknown(struct profile *profile, unsigned types);
/* The types to write files for, of which there is always one: CPU for a profile of no process. */
unsigned profile_types(const struct profile *profile);

const char *profile_string(const struct profile *profile, uint32_t id);
const struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id);
const struct profile_function *profile_function(const struct profile *profile, uint32_t id);
const struct profile_location *profile_location(const struct profile *profile, uint32_t id);
const uint32_t *profile_stack(const struct profile *profile, uint32_t id, size_t *count);
const struct profile_label *profile_label_set(const struct profile *profile, uint32_t id,
					      size_t *count);
const struct profile_sample_key *profile_sample(const struct profile *profile, uint32_t id);

const uint32_t *profile_sample_stack(const struct profile *profile, uint32_t sample, size_t *depth);
const struct profile_label *profile_sample_labels(const struct profile *profile, uint32_t sample,
						  size_t *count);
/* The string id of the sample's value for this key, or 0 if it has none. */
uint32_t profile_label_value(const struct profile *profile, uint32_t sample, const char *key);

#endif
