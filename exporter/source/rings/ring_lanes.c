#include "exporter/source/rings/ring_lanes.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

/* Where a ring counts what found no free lane. */
static const struct {
	enum segment_counter records;
	enum segment_counter weight;
	enum tap_lane lane;
} drops[PROFILE_INUSE] = {
	[PROFILE_CPU] = {COUNTER_DROPPED_RECORDS, COUNTER_DROPPED_CPU_NS, TAP_LANE_DROPPED},
	[PROFILE_WALL] = {COUNTER_DROPPED_WALL_RECORDS, COUNTER_DROPPED_WALL_NS,
			  TAP_LANE_DROPPED_WALL},
	[PROFILE_ALLOC] = {COUNTER_DROPPED_ALLOC_OBJECTS, COUNTER_DROPPED_ALLOC_BYTES,
			   TAP_LANE_DROPPED_ALLOC},
};

struct drain {
	struct host *host;
	struct window *window;
	uint32_t lane;
	enum profile_type type; /* of that lane */
	uint64_t weight;
	bool damaged;
	uint64_t most_bytes; /* how far the busiest lane had moved */
	uint32_t lane_counts[PROFILE_INUSE];
};

static bool plausible(struct drain *drain, uint64_t weight)
{
	if (weight > HOST_MAX_STEP - drain->weight)
		drain->damaged = true;
	if (!drain->damaged)
		drain->weight += weight;
	return !drain->damaged;
}

static uint64_t book(const struct drain *drain, uint64_t weight)
{
	struct host *host = drain->host;

	if (drain->type != PROFILE_CPU)
		return weight;
	return ledger_book_record(&host->progress->totals.ledger, weight, host->status.period_ns);
}

static int add_record(void *context, const struct reader_record *record)
{
	struct drain *drain = context;

	if (profile_type_of_record(record->header.type) != drain->type)
		return 0;
	if (!plausible(drain, record->header.weight))
		return -EBADMSG;

	struct reader_record dated = *record;
	dated.header.time_ns =
		record_clock_check(&drain->host->record_clock, drain->host->identity->start_time_ns,
				   record->header.time_ns);
	record = &dated;

	uint64_t booked = book(drain, record->header.weight);
	window_add_record(drain->window, &drain->host->source, record, booked);
	if (drain->type == PROFILE_ALLOC)
		host_memory_note_allocation(&drain->host->memory, record);
	host_tap_record(drain->host, drain->lane, record, booked);
	return 0;
}

/* Returns what went into the window. */
static struct profile_values book_lost(struct drain *drain, struct tap_totals before,
				       struct tap_totals size)
{
	if (size.records > HOST_MAX_STEP)
		drain->damaged = true;
	if (!plausible(drain, size.weight))
		return (struct profile_values){0};

	struct profile_values lost = {size.records, book(drain, size.weight)};
	window_add_marker(drain->window, &drain->host->source, drain->type, MARKER_LOST, lost);
	host_tap_booking(drain->host, (struct tap_event){.kind = TAP_LOST,
							 .type = drain->type,
							 .lane = drain->lane,
							 .before = before,
							 .size = size,
							 .booked_weight = lost.weight});
	return lost;
}

static void add_missed(void *context, uint64_t records, uint64_t weight)
{
	struct drain *drain = context;
	const struct lane_cursor *cursor = &drain->host->progress->cursors[drain->lane];

	book_lost(drain, (struct tap_totals){cursor->records, cursor->weight},
		  (struct tap_totals){records, weight});
}

static void add_dropped(struct drain *drain, enum profile_type type)
{
	struct host *host = drain->host;
	struct tap_totals *booked = &host->progress->totals.dropped[type];
	struct tap_totals now = {host->status.counters[drops[type].records],
				 host->status.counters[drops[type].weight]};

	drain->type = type;
	drain->lane = drops[type].lane;

	struct profile_values lost = book_lost(
		drain, *booked,
		(struct tap_totals){now.records - booked->records, now.weight - booked->weight});
	/* A part of what the observer tallies, which leaves out a skipped history. */
	if (drain->window->observer && type == PROFILE_CPU)
		profile_values_add(&host->commons->no_lane, lost);
	*booked = now;
}

/* A successor can read an open window again only until the host overwrites it. So the window is to
 * end before it holds half a lane, allowing for a next step of twice this one. */
static void note_lane_use(struct host *host, struct window *window, uint32_t lane, uint64_t bytes)
{
	host->window_lane_bytes =
		memory_reserve(host->window_lane_bytes, &host->window_lane_capacity,
			       (size_t)lane + 1, sizeof(uint64_t));
	if (host->window_serial != window->serial)
		memset(host->window_lane_bytes, 0, host->window_lane_capacity * sizeof(uint64_t));
	host->window_serial = window->serial;
	host->window_lane_bytes[lane] += bytes;
	if (host->window_lane_bytes[lane] + 2 * bytes >=
		    reader_geometry(host->reader)->lane_bytes / 2 &&
	    !host->ended)
		window->rings_are_filling = true;
}

static int drain_lane(struct drain *drain, uint32_t lane)
{
	struct host *host = drain->host;
	struct lane_cursor *cursor = &host->progress->cursors[lane];
	uint64_t from = cursor->position;
	int record_type = reader_lane_type(host->reader, lane);

	if (record_type < 0)
		return record_type;
	drain->lane = lane;
	drain->type = profile_type_of_record((uint32_t)record_type);
	if (drain->type >= PROFILE_INUSE)
		return 0;
	drain->lane_counts[drain->type]++;

	int result = reader_drain(host->reader, lane, cursor,
				  &(struct reader_sink){add_record, add_missed, drain});
	if (result < 0)
		return result;
	host->unreleased_bytes += cursor->position - from;
	note_lane_use(host, drain->window, lane, cursor->position - from);
	drain->most_bytes = MAX(drain->most_bytes, cursor->position - from);
	return 0;
}

/* How soon one record may follow another: for the heap, at a byte a nanosecond. */
static double record_gap_ns(const struct host *host, enum profile_type type)
{
	if (type == PROFILE_ALLOC)
		return host->identity->heap_interval_bytes;
	return (double)host->status.period_ns;
}

/* Backs off by doubling, but comes again before a quarter of a lane fills at the rate just seen,
 * or half a pool would if one thread began to write the deepest stacks. */
static void plan_next_poll(const struct drain *drain)
{
	struct host *host = drain->host;
	double lane_bytes = reader_geometry(host->reader)->lane_bytes;
	double deepest_bytes = sizeof(struct record_header) + 8.0 * host->identity->max_depth;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	double interval_ns = (double)MIN(2 * host->poll_interval_ns, HOST_MAX_POLL_NS);

	interval_ns = MIN(interval_ns, (double)(now_ns - host->polled_ns) * lane_bytes / 4 /
					       (double)(drain->most_bytes + 1));
	for (enum profile_type type = 0; type < PROFILE_INUSE; type++) {
		double limit_ns = drain->lane_counts[type] * lane_bytes / 2 / deepest_bytes *
				  record_gap_ns(host, type);

		if (limit_ns > 0)
			interval_ns = MIN(interval_ns, limit_ns);
	}
	host->poll_interval_ns = MAX((uint64_t)interval_ns, HOST_MIN_POLL_NS);
	host->polled_ns = now_ns;
}

int host_drain_lanes(struct host *host, struct window *window)
{
	struct host_progress *progress = host->progress;
	struct drain drain = {.host = host, .window = window};
	size_t lanes = progress->totals.lanes;

	if (host->status.lanes > lanes) {
		progress->cursors = memory_resize(progress->cursors, host->status.lanes,
						  sizeof(struct lane_cursor));
		memset(progress->cursors + lanes, 0,
		       (host->status.lanes - lanes) * sizeof(struct lane_cursor));
		progress->totals.lanes = host->status.lanes;
	}
	for (uint32_t lane = 0; lane < host->status.lanes; lane++) {
		int result = drain_lane(&drain, lane);

		if (result < 0)
			return result;
	}
	for (enum profile_type type = 0; type < PROFILE_INUSE; type++)
		add_dropped(&drain, type);
	host_tap_polled(host);
	plan_next_poll(&drain);
	return drain.damaged ? -EBADMSG : 0;
}
