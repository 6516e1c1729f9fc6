/*
 * The events of one time range, summed by type, unnamed stack and label set. A window refers to no
 * host, so it can be handed to another thread.
 *
 * A frame is as module_map_translate() makes it, or has module number 0 and a marker as its
 * address.
 */
#ifndef EXPORTER_MODEL_WINDOW_H
#define EXPORTER_MODEL_WINDOW_H

#include "exporter/model/event.h"
#include "exporter/model/live_heap.h"
#include "exporter/model/module_map.h"
#include "exporter/model/thread_times.h"
#include "exporter/model/timeline.h"
#include "exporter/model/trace.h"

/* Past this size a window takes no new stacks. Their weight goes to MARKER_OVERFLOW. */
#define WINDOW_MAX_BYTES ((size_t)64 << 20)
#define WINDOW_NO_SAMPLE UINT32_MAX
/* Its value is the PID, a space, and the start of the ring's id. */
#define LABEL_HOST "ringprof_host"

/* Frames that stand for no code, but say why a stack is missing or cut. */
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

struct window {
	uint64_t start_ns; /* CLOCK_REALTIME; set by whoever closes the window */
	uint64_t end_ns;
	/* Whoever opens the window may set these three. The timeline and the trace are owned. They
	 * have bounds of their own, so that they never change what the other outputs get. */
	struct timeline *timeline;
	struct trace *trace;
	bool labels_hosts; /* every sample gets LABEL_HOST */

	unsigned types; /* that its hosts record */
	/* Of the memory types: those that some reading had figures for, and that some had none for.
	 */
	unsigned known_types, unknown_types;
	struct sampling_table sampling;
	/* The coarsest of its hosts, for a profile without samples. 0 when unknown. */
	uint64_t period_ns;
	uint64_t heap_interval_bytes;
	bool has_thread_sanitizer; /* in one of its hosts */
	struct cpu_split cpu_split;

	struct module_map modules;
	struct interner stacks; /* uint64_t frames, leaf first */
	struct label_table labels;
	struct interner samples;       /* struct sample_key */
	struct profile_values *values; /* by sample id */
	size_t values_capacity;
	struct thread_times thread_times;
	unsigned sample_types;                /* of which it has samples */
	uint64_t weights[PROFILE_TYPE_COUNT]; /* of all its samples but the inherited */
	/* The uint32_t lineages that began again. Their readings in earlier windows are void. */
	struct interner restarted;
	/* Tags as events carry them, each with 1 + its label set, to save parsing them again. */
	MAP(uint32_t) raw_tags;
	uint64_t untagged_serial; /* 1 + that of the last host that had a sample without tags */
	uint32_t untagged_label_set;
};

struct window *window_new(void);
void window_free(struct window *window);

/* Takes an event of any kind. Returns the id of the sample that it was added to, or
 * WINDOW_NO_SAMPLE. */
uint32_t window_add(struct window *window, const struct event *event);
/* A faster way to add an event that is known to belong to this sample. */
void window_add_to_sample(struct window *window, uint32_t sample, const struct event *event);

/* Whether adding it to a profile would leave every value there as it is. */
bool window_is_empty(const struct window *window);
bool window_changes_live_heap(const struct window *window);
size_t window_bytes(const struct window *window);

#endif
