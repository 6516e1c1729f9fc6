/*
 * The samples of one stretch of time, added up by type, raw stack and label set. A window refers to
 * no source, so it can be handed to another thread.
 *
 * Its frames are made by frame_make() from 1 + an index into `modules` and the address in the ELF
 * file, or from 0 and a marker.
 */
#ifndef EXPORTER_MODEL_WINDOW_H
#define EXPORTER_MODEL_WINDOW_H

#include "exporter/model/host.h"
#include "exporter/model/timeline.h"
#include "shm/ring/reader.h"

/* Past this size a window takes no new stacks. Their weight goes to MARKER_OVERFLOW. */
#define WINDOW_MAX_BYTES ((size_t)64 << 20)
#define WINDOW_NO_SAMPLE UINT32_MAX

enum marker {
	MARKER_UNKNOWN,
	MARKER_TRUNCATED,
	MARKER_INCOMPLETE,
	MARKER_UNSAMPLED,
	MARKER_LOST,
	MARKER_OVERFLOW,
	MARKER_OWN,
	MARKER_NOT_PROFILED,
	MARKER_COUNT,
};

const char *marker_name(enum marker marker);

/* A record, or without one a marker. */
struct window_entry {
	const struct reader_record *record;
	enum profile_type type;
	enum marker marker;
	struct profile_values values;
};

/* Is told of each entry, after the window has taken it. */
struct window_observer {
	void (*observe)(void *context, struct source *source, const struct window_entry *entry);
	void *context;
};

struct window {
	uint64_t serial;
	uint64_t start_ns; /* CLOCK_REALTIME; set by whoever closes the window */
	uint64_t end_ns;
	struct sampling_table sampling;
	/* The coarsest of its sources, for a profile without samples. 0 when none said. */
	uint64_t period_ns;
	uint64_t heap_interval_bytes;
	unsigned types; /* that its sources record */
	/* Of the memory types: those that some heap that was read gave, and that some did not. */
	unsigned known_types, unknown_types;
	bool has_thread_sanitizer;            /* in one of its sources */
	bool has_more_than_cpu;               /* among its samples */
	uint64_t weights[PROFILE_TYPE_COUNT]; /* of all its samples but the inherited */
	bool rings_are_filling; /* it had better be committed while its samples can be read again */
	struct interner modules; /* struct module *, each retained */
	struct interner stacks;  /* uint64_t frames, leaf first */
	struct label_table labels;
	struct interner samples;       /* struct profile_sample_key */
	struct profile_values *values; /* by sample id */
	size_t values_capacity;
	struct interner restarted; /* uint32_t heirs, whose samples in earlier windows are void */
	/* Owned. Whoever opens the window sets it, if an output needs threads and times. It has
	 * bounds of its own, so that it never changes what the other outputs get. */
	struct timeline *timeline;
	const struct window_observer *observer; /* may be NULL */

	/* Tags as records carry them, each with its label set, to spare parsing them again. */
	struct interner raw_tags;
	uint32_t *raw_tag_label_sets;
	size_t raw_tag_capacity;
};

struct window *window_new(void);
void window_free(struct window *window);

/* The record is of a known type. `weight` stands in for its own. Returns the id of the sample that
 * it was added to, or WINDOW_NO_SAMPLE. */
uint32_t window_add_record(struct window *window, struct source *source,
			   const struct reader_record *record, uint64_t weight);
/* Adds one more record to such a sample, without telling an observer. */
void window_add_to_sample(struct window *window, uint32_t sample, struct timeline_thread thread,
			  uint64_t time_ns, struct profile_values values);
/* A stack that is only a marker, under the labels of the whole process. */
void window_add_marker(struct window *window, struct source *source, enum profile_type type,
		       enum marker marker, struct profile_values values);

/* A new start takes over what the source's process held when it last stopped. */
void window_note_restart(struct window *window, const struct source *source);
/* Before the window is added to a profile: takes that out of the profile too. */
void window_void_restarted(const struct window *window, struct profile *profile);
/* Whether it changes what is in use. */
bool window_has_inuse(const struct window *window);

size_t window_bytes(const struct window *window);
/* For the module number of one of its frames, from 1. */
struct module *window_module(const struct window *window, uint32_t number);

#endif
