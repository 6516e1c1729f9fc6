/* Which types, times, processes, threads and tags a replay lets through. */
#ifndef EXPORTER_SOURCE_FILES_FILTER_H
#define EXPORTER_SOURCE_FILES_FILTER_H

#include "exporter/model/event.h"
#include <stdbool.h>
#include <stdint.h>

/* A moment, as users give it. */
struct replay_time {
	enum {
		REPLAY_TIME_UNSET,
		REPLAY_TIME_ABSOLUTE, /* CLOCK_REALTIME */
		REPLAY_TIME_AFTER_START,
		REPLAY_TIME_BEFORE_END,
		REPLAY_TIME_OF_DAY, /* since midnight, on a day of the recording */
	} kind;
	uint64_t ns;
	bool has_zone;     /* a time of day is local without one */
	long zone_seconds; /* east of UTC */
};

/* On CLOCK_REALTIME. Both ends are included. */
struct time_range {
	uint64_t from_ns;
	uint64_t to_ns;
};

#define TIME_RANGE_ALL ((struct time_range){0, UINT64_MAX})

/* `recorded` is the range that the recording covers. */
struct time_range time_range_resolve(struct replay_time from, struct replay_time to,
				     struct time_range recorded);

/* All zeros lets everything through. A sample must match one of each list that is not empty, and
 * for each key among the tags, one of its values. */
struct replay_filter {
	struct replay_time from;
	struct replay_time to;
	unsigned omitted_types;
	struct setting_pairs tags;
	struct setting_list apps;
	struct setting_list pids;
	struct setting_list threads; /* thread ids or names */

	/* With any of these, a sample must also have fallen in a span that meets them all. */
	struct setting_list
		span_ids; /* or those of traces; in lower-case hex without leading zeros */
	struct setting_list routes;
	uint64_t slower_ns; /* it took this long or longer */
	uint64_t faster_ns; /* it took less */
	/* The samples are to be divided by a number of requests. So those of a span that has lost
	 * some are left out, and the others count once for each span that their record stands for.
	 */
	bool averages_spans;
};

static inline bool filter_chooses_spans(const struct replay_filter *filter)
{
	return filter->span_ids.count || filter->routes.count || filter->slower_ns ||
	       filter->faster_ns;
}

/* `id` is in lower-case hex, and may be empty. */
bool filter_lists_span_id(const struct replay_filter *filter, const char *id);
/* Checks all the conditions on spans but the ids. */
bool filter_admits_span(const struct replay_filter *filter, const char *route, uint64_t duration_ns,
			bool is_open);
/* Whether ids are the only condition on spans, and the sample has one of them as a label. That
 * needs no record of its span, which older files lack. */
bool filter_admits_by_span_label(const struct replay_filter *filter, const struct event *event);

bool filter_admits_process(const struct replay_filter *filter,
			   const struct segment_identity *identity);
/* Checks the event's process, thread and tags, but not its type or time. */
bool filter_admits_thread(const struct replay_filter *filter, const struct event *event);
/* The label cpu_mode, which that leaves out, since it differs between a thread's samples. */
bool filter_admits_cpu_mode(const struct replay_filter *filter, const struct event *event);

#endif
