#include "exporter/source/rings/ring_lanes.h"
#include "exporter/base/memory.h"
#include "exporter/source/rings/ring_spans.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_RESIDENT_BYTES (UINT64_C(256) << 10)

struct lane_pass {
	struct ring_lanes *lanes;
	struct ring *ring;
	struct ring_progress *progress;
	struct ring_memory *memory;
	uint32_t lane;
	enum profile_type type; /* of that lane */
	uint64_t weight;
	bool damaged;
	uint64_t most_bytes; /* how far the busiest lane had moved */
	uint32_t lane_counts[PROFILE_TYPE_COUNT];
};

void ring_lanes_fini(struct ring_lanes *lanes)
{
	free(lanes->window_bytes.items);
	open_waits_fini(&lanes->waits);
}

void ring_lanes_begin_window(struct ring_lanes *lanes)
{
	for (size_t lane = 0; lane < lanes->window_bytes.capacity; lane++)
		lanes->window_bytes.items[lane] = 0;
	lanes->is_filling = false;
}

static bool is_plausible(struct lane_pass *pass, uint64_t weight)
{
	if (weight > RING_MAX_STEP - pass->weight)
		pass->damaged = true;
	if (!pass->damaged)
		pass->weight += weight;
	return !pass->damaged;
}

/* Returns the part of the weight that profiles do not hold yet. */
static uint64_t account_for(const struct lane_pass *pass, uint64_t weight)
{
	if (pass->type != PROFILE_CPU)
		return weight;
	return cpu_account_add_record(&pass->progress->totals.cpu, weight,
				      pass->ring->status.period_ns);
}

static int emit_record(void *context, const struct reader_record *record)
{
	struct lane_pass *pass = context;
	struct ring *ring = pass->ring;
	struct event_stack stack;
	struct event event = ring_sample_event(ring, record, &stack);

	pass->lanes->has_unknown_type |= event.type == PROFILE_TYPE_COUNT;
	if (event.type != pass->type)
		return 0;
	if (!is_plausible(pass, event.weight))
		return -EBADMSG;

	event.lane = pass->lane;
	event.before =
		(struct lane_totals){record->header.records_before, record->header.weight_before};
	event.weight = account_for(pass, event.weight);
	event.time_ns = record_clock_check(&pass->lanes->clock, ring->identity->start_time_ns,
					   record->header.time_ns);
	if (event.type == PROFILE_WALL && ring->identity->flags & SEGMENT_INTERVALS)
		open_waits_take_record(&pass->lanes->waits, &event);
	event_date_sample(&event);
	ring_note_record(ring, event.time_ns);
	if (event.type == PROFILE_ALLOC)
		ring_memory_note_allocation(pass->memory, record);
	sinks_emit(&ring->context->sinks, &event);
	return 0;
}

static void emit_lost(struct lane_pass *pass, struct lane_totals before, struct lane_totals size)
{
	uint64_t weight = pass->type == PROFILE_WALL
				  ? open_waits_take_loss(&pass->lanes->waits, size.weight)
				  : size.weight;

	if (size.records > RING_MAX_STEP)
		pass->damaged = true;
	if (is_plausible(pass, size.weight))
		ring_emit_lost(pass->ring, (struct event){.type = pass->type,
							  .lane = pass->lane,
							  .before = before,
							  .size = size,
							  .weight = account_for(pass, weight)});
}

static void emit_overwritten(void *context, uint64_t records, uint64_t weight)
{
	struct lane_pass *pass = context;
	const struct lane_cursor *cursor = &pass->progress->cursors[pass->lane];

	pass->lanes->has_missed = true;
	emit_lost(pass, (struct lane_totals){cursor->records, cursor->weight},
		  (struct lane_totals){records, weight});
}

/* The records for which the host found no free lane. */
static void emit_dropped(struct lane_pass *pass, enum profile_type type)
{
	const uint64_t *counters = pass->ring->status.counters;
	struct lane_totals *emitted = &pass->progress->totals.dropped[type];
	struct lane_totals now = {counters[profile_type_table[type].dropped_count],
				  counters[profile_type_table[type].dropped_weight]};

	pass->type = type;
	pass->lane = lane_of_type(type);
	emit_lost(
		pass, *emitted,
		(struct lane_totals){now.records - emitted->records, now.weight - emitted->weight});
	*emitted = now;
}

/* The window should end before it holds half a lane, even if the next poll finds twice as much. */
static void note_lane_use(struct lane_pass *pass, uint64_t bytes)
{
	struct ring_lanes *lanes = pass->lanes;
	uint32_t lane_bytes = reader_geometry(pass->ring->reader)->lane_bytes;
	uint64_t *window_bytes = array_at(&lanes->window_bytes, pass->lane);

	*window_bytes += bytes;
	if (*window_bytes + 2 * bytes >= lane_bytes / 2 && !pass->ring->ended)
		lanes->is_filling = true;
	lanes->resident_bytes += bytes;
	pass->most_bytes = MAX(pass->most_bytes, bytes);
}

/* Windows hold no spans, so these lanes have no say in when one closes. */
static int drain_spans(struct lane_pass *pass, uint32_t lane)
{
	struct lane_cursor *cursor = &pass->progress->cursors[lane];
	uint64_t from = cursor->position;
	int result = ring_spans_drain(pass->ring, lane, cursor);

	pass->lanes->resident_bytes += cursor->position - from;
	pass->most_bytes = MAX(pass->most_bytes, cursor->position - from);
	return result;
}

static int drain_lane(struct lane_pass *pass, uint32_t lane)
{
	struct lane_cursor *cursor = &pass->progress->cursors[lane];
	uint64_t from = cursor->position;
	int record_type = reader_lane_type(pass->ring->reader, lane);

	if (record_type < 0)
		return record_type;
	if (record_is_span((uint32_t)record_type))
		return drain_spans(pass, lane);
	pass->lane = lane;
	pass->type = profile_type_of_record((uint32_t)record_type);
	pass->lanes->has_unknown_type |= pass->type == PROFILE_TYPE_COUNT;
	if (pass->type == PROFILE_TYPE_COUNT || profile_type_table[pass->type].is_gauge)
		return 0;
	pass->lane_counts[pass->type]++;

	int result = reader_drain(pass->ring->reader, lane, cursor,
				  &(struct reader_sink){emit_record, emit_overwritten, pass});
	if (result == 0)
		note_lane_use(pass, cursor->position - from);
	return result;
}

/* How soon one record may follow another. A program allocates about a byte a nanosecond at most. */
static double record_gap_ns(const struct ring *ring, enum profile_type type)
{
	return profile_type_table[type].weighs_bytes ? ring->identity->heap_interval_bytes
						     : (double)ring->status.period_ns;
}

/* The interval doubles after each poll. But the next must come before a quarter of a lane fills at
 * the rate just seen, and before half a pool would if one thread began to write the deepest stacks.
 */
static void plan_next_poll(const struct lane_pass *pass)
{
	const struct ring *ring = pass->ring;
	double lane_bytes = reader_geometry(ring->reader)->lane_bytes;
	double deepest_bytes = sizeof(struct record_header) + 8.0 * ring->identity->max_depth;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	double interval_ns = (double)MIN(2 * pass->lanes->poll_interval_ns, RING_MAX_POLL_NS);

	interval_ns = MIN(interval_ns, (double)(now_ns - ring->polled_ns) * lane_bytes / 4 /
					       (double)(pass->most_bytes + 1));
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		double limit_ns = pass->lane_counts[type] * lane_bytes / 2 / deepest_bytes *
				  record_gap_ns(ring, type);

		if (limit_ns > 0)
			interval_ns = MIN(interval_ns, limit_ns);
	}
	pass->lanes->poll_interval_ns = MAX((uint64_t)interval_ns, RING_MIN_POLL_NS);
}

int ring_lanes_drain(struct ring_lanes *lanes, struct ring *ring, struct ring_progress *progress,
		     struct ring_memory *memory)
{
	struct lane_pass pass = {
		.lanes = lanes, .ring = ring, .progress = progress, .memory = memory};

	ring_progress_grow(progress, ring->status.lanes);
	for (uint32_t lane = 0; lane < ring->status.lanes; lane++) {
		int result = drain_lane(&pass, lane);

		if (result < 0)
			return result;
	}
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (!profile_type_table[type].is_gauge)
			emit_dropped(&pass, type);
	open_waits_save(&lanes->waits, progress);
	plan_next_poll(&pass);
	ring_note_drained(ring);
	if (lanes->resident_bytes > MAX_RESIDENT_BYTES) {
		reader_release_pages(ring->reader);
		lanes->resident_bytes = 0;
	}
	return pass.damaged ? -EBADMSG : 0;
}
