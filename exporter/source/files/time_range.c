#include "exporter/source/files/time_range.h"
#include "shm/base/clock.h"

#include <sys/param.h>
#include <time.h>

static uint64_t on_day_of(struct replay_time time, uint64_t reference_ns, int days_later)
{
	time_t seconds = (time_t)(reference_ns / NS_PER_SECOND) + time.zone_seconds;
	struct tm day;

	if (!(time.has_zone ? gmtime_r(&seconds, &day) : localtime_r(&seconds, &day)))
		return 0;
	seconds = (time_t)(time.ns / NS_PER_SECOND);
	day = (struct tm){.tm_year = day.tm_year,
			  .tm_mon = day.tm_mon,
			  .tm_mday = day.tm_mday + days_later,
			  .tm_hour = (int)(seconds / 3600),
			  .tm_sec = (int)(seconds % 3600),
			  .tm_isdst = -1};
	seconds = time.has_zone ? timegm(&day) - time.zone_seconds : mktime(&day);
	return (uint64_t)MAX(seconds, 0) * NS_PER_SECOND + time.ns % NS_PER_SECOND;
}

/* The first such time within the range, or else the nearest to it. */
static uint64_t find_time_of_day(struct replay_time time, struct time_range range)
{
	int days_later = on_day_of(time, range.from_ns, 0) < range.from_ns;
	uint64_t after_ns = on_day_of(time, range.from_ns, days_later);
	uint64_t before_ns = on_day_of(time, range.from_ns, days_later - 1);

	return after_ns <= range.to_ns || after_ns - range.to_ns < range.from_ns - before_ns
		       ? after_ns
		       : before_ns;
}

static uint64_t moment(struct replay_time time, struct time_range recorded, uint64_t unset_ns)
{
	switch (time.kind) {
	case REPLAY_TIME_ABSOLUTE:
		return time.ns;
	case REPLAY_TIME_AFTER_START:
		return MIN(recorded.from_ns, INT64_MAX) + MIN(time.ns, INT64_MAX);
	case REPLAY_TIME_BEFORE_END:
		return recorded.to_ns - MIN(time.ns, recorded.to_ns);
	case REPLAY_TIME_OF_DAY:
		return find_time_of_day(time, recorded);
	default:
		return unset_ns;
	}
}

struct time_range time_range_resolve(struct replay_time from, struct replay_time to,
				     struct time_range recorded)
{
	uint64_t from_ns = moment(from, recorded, 0);

	/* A time of day that ends the range is the first such time after its start. */
	if (to.kind == REPLAY_TIME_OF_DAY)
		recorded.from_ns = MAX(recorded.from_ns, from_ns);
	return (struct time_range){from_ns, moment(to, recorded, UINT64_MAX)};
}
