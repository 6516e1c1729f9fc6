/*
 * When, and on which thread, the samples of a window or a profile were taken. It is bounded for
 * runs of any length: buckets double in width as time or cells pile up. A sample's cells may add up
 * to less than the sample; the rest, such as [lost] time, has no known moment or thread.
 *
 * Buckets never narrow again, so one wrong timestamp must not widen them. An event that lies far
 * from all others is held back as an outlier, and gets a cell only once further events confirm it.
 */
#ifndef EXPORTER_MODEL_TIMELINE_H
#define EXPORTER_MODEL_TIMELINE_H

#include "exporter/base/interner.h"
#include "exporter/model/measure.h"

#define TIMELINE_MAX_BUCKETS 2048
#define TIMELINE_MIN_BUCKETS 32   /* too many cells never coarsen it further than this */
#define TIMELINE_MAX_CELLS 500000 /* once it is that coarse, new cells are left out */
#define TIMELINE_MAX_THREADS 1000 /* later ones share the thread of all zeros */
#define TIMELINE_MAX_OUTLIERS 8   /* so many in a row are no mistake */

struct timeline_thread {
	uint32_t pid;
	uint32_t tid;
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
	struct interner threads;       /* struct timeline_thread */
	struct interner cells;         /* struct timeline_key */
	struct profile_values *values; /* by cell id */
	size_t values_capacity;
	struct timeline_event outliers[TIMELINE_MAX_OUTLIERS];
	uint32_t outlier_count;
};

struct timeline *timeline_new(void);
void timeline_free(struct timeline *timeline);

/* A `time_ns` of 0 is unknown, and adds nothing. */
void timeline_add(struct timeline *timeline, uint32_t sample, struct timeline_thread thread,
		  uint64_t time_ns, struct profile_values values);
/* `samples` gives the id in `timeline` for each sample id of `other`. */
void timeline_merge(struct timeline *timeline, const struct timeline *other,
		    const uint32_t *samples);

const struct timeline_key *timeline_cell(const struct timeline *timeline, uint32_t id);
struct timeline_thread timeline_thread(const struct timeline *timeline, uint32_t id);
uint32_t timeline_bucket_count(const struct timeline *timeline);

#endif
