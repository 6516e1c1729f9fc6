#include "exporter/sink/tallies.h"
#include "exporter/base/hash_table.h"

struct host_tallies {
	UT_hash_handle hh;
	uint64_t serial;
	struct tally by_type[PROFILE_TYPE_COUNT];
};

static struct host_tallies *find_host(const struct tallies *tallies, uint64_t serial)
{
	struct host_tallies *found;

	HASH_FIND(hh, tallies->hosts, &serial, sizeof serial, found);
	return found;
}

static void add(struct tally *tally, const struct event *event)
{
	struct profile_values *sum = event->kind == EVENT_LOST   ? &tally->lost
				     : event_is_unsampled(event) ? &tally->unsampled
								 : &tally->sampled;

	profile_values_add(sum, event_values(event));
}

static void take(void *context, const struct event *event)
{
	struct tallies *tallies = context;

	if (event_is_gauge(event))
		return;

	struct host_tallies *host = find_host(tallies, event->host->serial);
	if (event->kind == EVENT_HOST_ENDED && host) {
		HASH_DEL(tallies->hosts, host);
		free(host);
		return;
	}
	if (!event_has_weight(event))
		return;
	if (!host) {
		host = MEMORY_NEW(host_tallies, .serial = event->host->serial);
		HASH_ADD(hh, tallies->hosts, serial, sizeof host->serial, host);
	}
	add(&host->by_type[event->type], event);
	add(&tallies->all[event->type], event);
	if (event->lane == LANE_DROPPED_CPU)
		profile_values_add(&tallies->no_lane, event_values(event));
}

void tallies_init(struct tallies *tallies)
{
	*tallies = (struct tallies){
		.sink = {take, tallies, .kinds = EVENTS_WITH_WEIGHT | EVENT_BIT(EVENT_HOST_ENDED)}};
}

void tallies_fini(struct tallies *tallies)
{
	HASH_DESTROY(tallies->hosts, free);
}

void tallies_of_host(const struct tallies *tallies, uint64_t serial,
		     struct tally out[PROFILE_TYPE_COUNT])
{
	const struct host_tallies *found = find_host(tallies, serial);

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		out[type] = found ? found->by_type[type] : (struct tally){0};
}
