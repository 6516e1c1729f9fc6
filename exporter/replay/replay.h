/*
 * Feeds .rcap and .ring files through the stages that a live exporter uses. Warnings, such as for a
 * damaged chunk, go to the log. The program must call symbolizer_worker_entry first in main().
 */
#ifndef EXPORTER_REPLAY_REPLAY_H
#define EXPORTER_REPLAY_REPLAY_H

#include "exporter/model/profile.h"
#include "shm/settings/settings.h"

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

/* Whether the file starts like a capture or a ring, of any version. */
bool replay_recognizes(const char *path);
/* Every file is read twice, which a pipe does not allow. Takes `fd`, and returns that of a
 * temporary copy. What is no capture is cut a little past `other_max_bytes`. */
int replay_copy_stream(int fd, size_t other_max_bytes);

/* One profile of all the files, for profile_free. `settings` give the debug path and the stack
 * rules; `filter` may be NULL. On failure `error` names the file and the cause. */
int replay_to_profile(const struct settings *settings, char *const *paths, size_t path_count,
		      const struct replay_filter *filter, struct profile **out,
		      struct error *error);

struct replay_plan {
	const struct settings *settings; /* its server and its .rcap outputs get the samples */
	char *const *paths;
	size_t path_count;
	struct replay_filter filter;
	bool shift_to_now;
	void (*progress)(uint64_t done_bytes, uint64_t all_bytes); /* may be NULL */
};

/* `out` may be NULL. If only the server or a capture fails, it is still set; else NULL. */
int replay_run(const struct replay_plan *plan, struct profile **out, struct error *error);

#endif
