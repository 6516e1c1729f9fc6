#include "exporter/source/files/reading_choice.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* In place of an interval's number. */
#define WHOLE_SPAN UINT64_MAX
#define ENDING (UINT64_MAX - 1)

struct key {
	uint8_t process[SEGMENT_ID_BYTES];
	uint64_t stretch;
};

void snapshots_fini(struct snapshots *snapshots)
{
	interner_fini(&snapshots->keys);
	free(snapshots->times_ns);
}

/* Snapshots are taken at about whole intervals from the start, so the borders lie between. */
uint64_t snapshots_interval(uint64_t start_ns, uint64_t interval_ns, uint64_t time_ns)
{
	return (time_ns - MIN(start_ns, time_ns) + interval_ns / 2) / interval_ns;
}

static struct key key_of(const struct decoded_event *event, uint64_t stretch)
{
	const struct segment_identity *identity = &event->thread->process->identity;
	struct key key = {.stretch = stretch};

	/* A snapshot supersedes those of the process's earlier rings too. */
	if (stretch == ENDING)
		memcpy(key.process, identity->id, SEGMENT_ID_BYTES);
	else
		memcpy(key.process, (uint32_t[]){segment_lineage(identity), identity->pid},
		       2 * sizeof(uint32_t));
	return key;
}

static void raise_time(struct snapshots *snapshots, const struct decoded_event *event,
		       uint64_t stretch)
{
	struct key key = key_of(event, stretch);
	uint32_t id = interner_add(&snapshots->keys, &key, sizeof key);

	snapshots->times_ns = memory_reserve(snapshots->times_ns, &snapshots->capacity,
					     (size_t)id + 1, sizeof *snapshots->times_ns);
	snapshots->times_ns[id] = MAX(snapshots->times_ns[id], event->tapped.time_ns);
}

/* UINT64_MAX when there is none. */
static uint64_t latest_ns(const struct snapshots *snapshots, const struct decoded_event *event,
			  uint64_t stretch)
{
	struct key key = key_of(event, stretch);
	uint32_t id;

	return interner_find(&snapshots->keys, &key, sizeof key, &id) ? snapshots->times_ns[id]
								      : UINT64_MAX;
}

static uint64_t interval_of(const struct snapshots *snapshots, const struct decoded_event *event)
{
	return snapshots_interval(snapshots->start_ns, snapshots->interval_ns,
				  event->tapped.time_ns);
}

void snapshots_note(struct snapshots *snapshots, const struct decoded_event *event)
{
	const struct tap_event *tapped = &event->tapped;

	if (tapped->kind == TAP_END)
		raise_time(snapshots, event, ENDING);
	if (tapped->kind != TAP_SNAPSHOT || tapped->time_ns > snapshots->to_ns)
		return;
	raise_time(snapshots, event, WHOLE_SPAN);
	if (snapshots->interval_ns && tapped->time_ns >= snapshots->from_ns &&
	    tapped->lane != TAP_LANE_INTERIM)
		raise_time(snapshots, event, interval_of(snapshots, event));
}

unsigned snapshots_roles(const struct snapshots *snapshots, const struct decoded_event *event)
{
	uint64_t time_ns = event->tapped.time_ns;
	unsigned roles = 0;

	if (latest_ns(snapshots, event, WHOLE_SPAN) == time_ns &&
	    latest_ns(snapshots, event, ENDING) >= snapshots->from_ns)
		roles |= SNAPSHOT_LAST;
	if (!snapshots->interval_ns)
		return roles;

	/* As in the live run, a server gets no interim snapshot, unless the span ends in an
	 * interval that has no other. */
	uint64_t regular_ns = latest_ns(snapshots, event, interval_of(snapshots, event));
	if (regular_ns == time_ns ||
	    (regular_ns == UINT64_MAX && roles && time_ns >= snapshots->from_ns))
		roles |= SNAPSHOT_LAST_OF_INTERVAL;
	return roles;
}
