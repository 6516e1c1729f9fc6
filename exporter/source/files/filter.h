/* Which types, times, processes, threads and tags a replay lets through. */
#ifndef EXPORTER_SOURCE_FILES_FILTER_H
#define EXPORTER_SOURCE_FILES_FILTER_H

#include "exporter/model/event.h"
#include "exporter/source/files/time_range.h"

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
};

bool filter_admits_process(const struct replay_filter *filter,
			   const struct segment_identity *identity);
/* Checks the event's process, thread and tags, but not its type or time. */
bool filter_admits_thread(const struct replay_filter *filter, const struct event *event);

#endif
