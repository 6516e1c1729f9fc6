/*
 * How far each ring had been read when a window closed. The next exporter reads on from there, so
 * no sample is left out or goes into two windows.
 */
#ifndef EXPORTER_SOURCE_RINGS_CHECKPOINT_H
#define EXPORTER_SOURCE_RINGS_CHECKPOINT_H

#include "exporter/base/buffer.h"
#include "exporter/model/event.h"
#include "exporter/source/jemalloc/dump_parser.h"
#include "exporter/source/rings/cpu_accounting.h"
#include "shm/ring/reader.h"

#define CHECKPOINT_NAME "checkpoint"
/* The last character counts the profile types, from '2' for four, as the layout depends on that.
 * A checkpoint with fewer types is converted as it is loaded. */
#define CHECKPOINT_MAGIC_INITIALIZER                                                               \
	{                                                                                          \
		'R', 'P', 'C', 'H', 'E', 'C', 'K', '2' + PROFILE_TYPE_COUNT - 4                    \
	}

/* What has been emitted for a ring, outside its lanes. */
struct ring_totals {
	uint8_t id[SEGMENT_ID_BYTES];
	struct cpu_account cpu;
	struct lane_totals dropped[PROFILE_TYPE_COUNT]; /* by the ring's counters */
	uint64_t unsampled_ns;                          /* without that from before the ring */
	struct profile_values dumped;                   /* allocations from jemalloc's dumps */
	uint16_t has_start;                             /* the CPU time from before the ring */
	uint16_t has_final_heap;
	uint32_t lanes;
};

/* Time of one thread's open wait that was emitted ahead of its records: see open_waits.h. */
struct wait_advance {
	uint64_t tid;
	uint64_t end_ns;
	uint64_t owed_ns;
};

/* How much of a ring has been emitted. It outlives the ring's reader. All zeros is the beginning of
 * any ring. */
struct ring_progress {
	struct ring_totals totals;
	struct lane_cursor *cursors; /* totals.lanes of them */
	ARRAY(struct wait_advance) advances;
};

void ring_progress_fini(struct ring_progress *progress);
/* Starts it over, unless it is this ring's already. */
void ring_progress_claim(struct ring_progress *progress, const uint8_t id[SEGMENT_ID_BYTES]);
/* Gives it cursors for at least this many lanes. */
void ring_progress_grow(struct ring_progress *progress, uint32_t lanes);

struct checkpoint_summary {
	uint64_t window_end_ns;
	/* Of the windows committed since an exporter last ended normally. */
	uint64_t weights[PROFILE_TYPE_COUNT];
};

bool checkpoint_summary_has_weight(const struct checkpoint_summary *summary);

/* All zeros is empty. */
struct checkpoint {
	struct checkpoint_summary summary;
	struct buffer rings;
};

void checkpoint_fini(struct checkpoint *checkpoint);
/* Appends the summary and then the rings, as its file and a spool's have them. */
void checkpoint_encode(const struct checkpoint *checkpoint, struct buffer *out);
void checkpoint_add(struct checkpoint *checkpoint, const char *name,
		    const struct ring_progress *progress);
/* Reads the ring at *offset, from 0, and steps past it. The caller finishes `progress`. */
bool checkpoint_next(const struct checkpoint *checkpoint, size_t *offset, const char **name,
		     struct ring_progress *progress);

/* On failure it leaves a damaged checkpoint rather than an old one. */
int checkpoint_save(const struct checkpoint *checkpoint, int folder_fd);
/* -ENOENT when there is none. After another error, nobody knows what was sent. */
int checkpoint_load(struct checkpoint *checkpoint, int folder_fd);

#endif
