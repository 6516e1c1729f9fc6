#include "exporter/source/files/filter.h"
#include "exporter/base/cleanup.h"
#include "exporter/model/cpu_mode.h"
#include "shm/base/clock.h"
#include "shm/ring/tag_bytes.h"

#include <stdio.h>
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

static bool equals(const char *text, const void *bytes, size_t size)
{
	return strlen(text) == size && memcmp(text, bytes, size) == 0;
}

static bool lists(const struct setting_list *list, uint32_t number, const char *name,
		  size_t name_bytes)
{
	char digits[16];

	snprintf(digits, sizeof digits, "%u", number);
	for (size_t i = 0; i < list->count; i++)
		if ((number && strcmp(list->items[i], digits) == 0) ||
		    (name_bytes && equals(list->items[i], name, name_bytes)))
			return true;
	return list->count == 0;
}

bool filter_admits_process(const struct replay_filter *filter,
			   const struct segment_identity *identity)
{
	return lists(&filter->pids, identity->pid, "", 0) &&
	       lists(&filter->apps, 0, identity->app, strlen(identity->app));
}

static bool lists_thread(const struct replay_filter *filter, const struct event *event)
{
	const char *name = "";
	size_t name_bytes = 0;
	struct tag_view tag;

	for (size_t offset = 0; tag_next(event->tags, event->tag_bytes, &offset, &tag);) {
		if (tag.header.kind == TAG_THREAD_NAME) {
			name = (const char *)tag.value;
			name_bytes = strnlen(name, tag.header.value_bytes);
		}
	}
	return lists(&filter->threads, event->tid, name, name_bytes);
}

static bool has_listed_value(const struct setting_pairs *wanted, const char *key,
			     const struct buffer *labels)
{
	struct tag_view found = {.value = (const uint8_t *)""};
	struct tag_view tag;

	for (size_t offset = 0; tag_next(labels->bytes, labels->size, &offset, &tag);)
		if (equals(key, tag.key, tag.header.key_bytes))
			found = tag;
	for (size_t i = 0; i < wanted->count; i++)
		if (strcmp(wanted->items[i].key, key) == 0 &&
		    equals(wanted->items[i].value, found.value, found.header.value_bytes))
			return true;
	return false;
}

static bool is_mode_label(const char *key, const struct event *event)
{
	return event->host->identity->flags & SEGMENT_LABEL_CPU_MODE &&
	       strcmp(key, LABEL_CPU_MODE) == 0;
}

bool filter_admits_thread(const struct replay_filter *filter, const struct event *event)
{
	AUTO(buffer) labels = {0};
	bool admitted =
		filter_admits_process(filter, event->host->identity) && lists_thread(filter, event);

	if (admitted && filter->tags.count)
		host_labels(event->host, event->tid, event->tags, event->tag_bytes, &labels);
	for (size_t i = 0; admitted && i < filter->tags.count; i++)
		admitted = is_mode_label(filter->tags.items[i].key, event) ||
			   has_listed_value(&filter->tags, filter->tags.items[i].key, &labels);
	return admitted;
}

bool filter_admits_cpu_mode(const struct replay_filter *filter, const struct event *event)
{
	for (size_t i = 0; i < filter->tags.count; i++) {
		if (!is_mode_label(filter->tags.items[i].key, event))
			continue;

		AUTO(buffer) labels = {0};
		event_append_cpu_mode(event, &labels);
		return has_listed_value(&filter->tags, LABEL_CPU_MODE, &labels);
	}
	return true;
}

bool filter_lists_span_id(const struct replay_filter *filter, const char *id)
{
	id += strspn(id, "0");
	return filter->span_ids.count && lists(&filter->span_ids, 0, id, strlen(id));
}

bool filter_admits_span(const struct replay_filter *filter, const char *route, uint64_t duration_ns,
			bool is_open)
{
	bool has_route = filter->routes.count == 0;

	for (size_t i = 0; i < filter->routes.count; i++)
		has_route |= strcmp(filter->routes.items[i], route) == 0;
	return has_route && duration_ns >= filter->slower_ns &&
	       (!filter->faster_ns || (!is_open && duration_ns < filter->faster_ns));
}

bool filter_admits_by_span_label(const struct replay_filter *filter, const struct event *event)
{
	AUTO(buffer) labels = {0};
	struct tag_view tag;

	if (filter->routes.count || filter->slower_ns || filter->faster_ns)
		return false;
	host_labels(event->host, event->tid, event->tags, event->tag_bytes, &labels);
	for (size_t offset = 0; tag_next(labels.bytes, labels.size, &offset, &tag);) {
		char id[2 * TAG_TRACE_ID_BYTES + 1] = "";

		if (tag.header.value_bytes < sizeof id &&
		    (label_has_key(&tag, LABEL_SPAN_ID) || label_has_key(&tag, LABEL_TRACE_ID)))
			memcpy(id, tag.value, tag.header.value_bytes);
		if (filter_lists_span_id(filter, id))
			return true;
	}
	return false;
}
