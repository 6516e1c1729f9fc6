/*
 * Records when, and on which thread, the samples of a window or a profile were taken. Time is cut
 * into buckets, and a cell holds the values of one sample on one thread in one bucket. To keep
 * memory bounded in a run of any length, buckets double in width when there are too many buckets or
 * cells. A sample's cells may add up to less than the sample: the rest, such as [lost] time, has no
 * known time or thread.
 *
 * Buckets never narrow again, so one wrong timestamp must not widen them. An event that lies far
 * from all others is held back as an outlier, and gets a cell only once further events confirm it.
 */
#ifndef EXPORTER_MODEL_TIMELINE_H
#define EXPORTER_MODEL_TIMELINE_H

#include "exporter/base/interner.h"
#include "exporter/model/measure.h"

#define TIMELINE_MAX_BUCKETS 2048
#define TIMELINE_MIN_BUCKETS 32   /* widening to save cells stops at this many buckets */
#define TIMELINE_MAX_CELLS 500000 /* when buckets can't widen, further cells are left out */
#define TIMELINE_MAX_THREADS 1000 /* further threads count as one, with a pid and tid of 0 */
/* A stretch takes a cell in every bucket that it crosses, so with stretches there are fewer. */
#define TIMELINE_MAX_STRETCH_BUCKETS 512
#define TIMELINE_MAX_STRETCH_CELLS 131072
#define TIMELINE_MAX_OUTLIERS 8 /* this many outliers in a row are accepted as true */

struct timeline_thread {
	uint32_t pid;
	uint32_t tid; /* 0 for time that is known only for the whole process */
};

struct timeline_key {
	uint64_t start_ns; /* of the bucket, on CLOCK_REALTIME: a multiple of its width */
	uint32_t sample;
	uint32_t thread;
};

struct timeline_event {
	uint64_t time_ns;
	uint32_t sample;
	struct timeline_thread thread;
	struct profile_values values;
};

struct timeline {
	uint64_t bucket_ns;
	uint64_t first_ns; /* the starts of the first and last buckets in use */
	uint64_t last_ns;
	uint32_t cores;                /* the most that one of its processes could use, or 0 */
	bool lacks_history;            /* a ring had lost its first records when it was read */
	struct interner threads;       /* struct timeline_thread */
	struct interner cells;         /* struct timeline_key */
	struct profile_values *values; /* by cell id */
	size_t values_capacity;
	struct timeline_event outliers[TIMELINE_MAX_OUTLIERS];
	uint32_t outlier_count;
	/* A thread's samples come in runs, so this saves most look-ups. A pid of 0 is no thread. */
	struct timeline_thread last_thread;
	uint32_t last_thread_id;
};

struct timeline *timeline_new(void);
void timeline_free(struct timeline *timeline);

/* A `time_ns` of 0 is unknown, and adds nothing. */
void timeline_add(struct timeline *timeline, uint32_t sample, struct timeline_thread thread,
		  uint64_t time_ns, struct profile_values values);
/* Spreads the weight evenly from `since_ns` to `time_ns`. The count goes to the end. */
void timeline_add_stretch(struct timeline *timeline, uint32_t sample, struct timeline_thread thread,
			  uint64_t since_ns, uint64_t time_ns, struct profile_values values);
/* Adds empty buckets at both ends, to reach these times. Later samples may undo that. */
void timeline_cover(struct timeline *timeline, uint64_t start_ns, uint64_t end_ns);
/* `samples` gives the id in `timeline` for each sample id of `other`. */
void timeline_merge(struct timeline *timeline, const struct timeline *other,
		    const uint32_t *samples);

const struct timeline_key *timeline_cell(const struct timeline *timeline, uint32_t id);
struct timeline_thread timeline_thread(const struct timeline *timeline, uint32_t id);
uint32_t timeline_bucket_count(const struct timeline *timeline);

#endif
