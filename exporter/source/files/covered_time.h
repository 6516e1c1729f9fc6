/*
 * Remembers which stretches of each thread's time a replay has met, so that each counts once.
 *
 * Records are told apart by their numbers (seen.h). But an advance on an open wait has no number,
 * nor has the part of a record that a range has cut out. Where files overlap, one may hold such a
 * part, and another the record for the same time.
 */
#ifndef EXPORTER_SOURCE_FILES_COVERED_TIME_H
#define EXPORTER_SOURCE_FILES_COVERED_TIME_H

#include "exporter/base/interner.h"
#include "exporter/source/files/filter.h"

/* All zeros has met nothing. */
struct covered_time {
	MAP(struct thread_time) threads;
	size_t stretch_bytes;
};

void covered_time_fini(struct covered_time *covered);
size_t covered_time_bytes(const struct covered_time *covered);

/* For a sample that has a length. Calls `take` for each part of it that is new, in order.
 * `process` is as seen_process() numbers it. */
void covered_time_add(struct covered_time *covered, uint32_t process, const struct event *event,
		      void (*take)(void *context, const struct event *event,
				   struct time_range part),
		      void *context);

#endif
