#include "exporter/source/files/reading_choice.h"

#include <string.h>
#include <sys/param.h>

/* In place of an interval's number. */
#define WHOLE_RANGE UINT64_MAX
#define HOST_END (UINT64_MAX - 1)

struct key {
	uint8_t process[SEGMENT_ID_BYTES];
	uint64_t interval;
};

/* Readings are taken at about whole intervals from the start, so the borders lie halfway between.
 */
uint64_t reading_interval(uint64_t start_ns, uint64_t interval_ns, uint64_t time_ns)
{
	return (time_ns - MIN(start_ns, time_ns) + interval_ns / 2) / interval_ns;
}

static struct key key_of(const struct event *event, uint64_t interval)
{
	const struct segment_identity *identity = event->host->identity;
	struct key key = {.interval = interval};

	/* An end belongs to one ring, while a reading replaces those of its whole lineage. */
	if (interval == HOST_END)
		memcpy(key.process, identity->id, SEGMENT_ID_BYTES);
	else
		memcpy(key.process, (uint32_t[]){segment_lineage(identity), identity->pid},
		       2 * sizeof(uint32_t));
	return key;
}

static void raise_time(struct reading_choice *choice, const struct event *event, uint64_t interval)
{
	struct key key = key_of(event, interval);
	uint64_t *time_ns = map_at(choice, &key, sizeof key);

	*time_ns = MAX(*time_ns, event->time_ns);
}

/* UINT64_MAX when there is none. */
static uint64_t latest_ns(const struct reading_choice *choice, const struct event *event,
			  uint64_t interval)
{
	struct key key = key_of(event, interval);
	const uint64_t *time_ns = map_find(choice, &key, sizeof key);

	return time_ns ? *time_ns : UINT64_MAX;
}

static uint64_t interval_of(const struct reading_choice *choice, const struct event *event)
{
	return reading_interval(choice->start_ns, choice->interval_ns, event->time_ns);
}

void reading_choice_note(struct reading_choice *choice, const struct event *event)
{
	if (event->kind == EVENT_HOST_ENDED)
		raise_time(choice, event, HOST_END);
	if (event->kind != EVENT_READING_END || event->time_ns > choice->range.to_ns)
		return;
	raise_time(choice, event, WHOLE_RANGE);
	if (choice->interval_ns && event->time_ns >= choice->range.from_ns &&
	    event->lane != LANE_INTERIM_READING)
		raise_time(choice, event, interval_of(choice, event));
}

unsigned reading_choice_roles(const struct reading_choice *choice, const struct event *event)
{
	uint64_t time_ns = event->time_ns;
	unsigned roles = 0;

	if (latest_ns(choice, event, WHOLE_RANGE) == time_ns &&
	    latest_ns(choice, event, HOST_END) >= choice->range.from_ns)
		roles |= READING_FINAL;
	if (!choice->interval_ns)
		return roles;

	/* As in the live run, a server gets no interim reading. The exception is a range that ends
	 * in an interval that has no other. */
	uint64_t regular_ns = latest_ns(choice, event, interval_of(choice, event));
	if (regular_ns == time_ns ||
	    (regular_ns == UINT64_MAX && roles && time_ns >= choice->range.from_ns))
		roles |= READING_OF_INTERVAL;
	return roles;
}
