#include "exporter/source/rings/ring_heap.h"
#include "exporter/base/log.h"
#include "shm/base/clock.h"
#include "shm/ring/live_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* More than any address space holds is damage. */
#define MAX_AMOUNT (UINT64_C(1) << 48)
/* Interim readings come a quarter of the process's age apart, within these bounds. */
#define MIN_INTERIM_PAUSE_NS (200 * NS_PER_MS)
#define MAX_INTERIM_PAUSE_NS (5 * NS_PER_SECOND)
#define INTERIM_PAUSE_PER_COST 500

/* A run of events that share a type, a lane and a time. */
struct series {
	const struct ring *ring;
	const struct sinks *sinks;
	enum profile_type type;
	uint32_t lane;
	uint64_t time_ns;
	unsigned roles;
	struct lane_totals totals;
};

void ring_heap_fini(struct ring_heap *heap)
{
	map_fini(&heap->dumps.stacks);
}

static void emit(struct series *series, struct event event)
{
	event.host = &series->ring->host;
	event.type = series->type;
	event.lane = series->lane;
	event.since_ns = event.time_ns = series->time_ns;
	event.roles = series->roles;
	event.before = series->totals;
	sinks_emit(series->sinks, &event);
	series->totals.records += event.size.records;
	series->totals.weight += event.size.weight;
}

static int emit_record(struct series *series, const struct reader_record *record)
{
	struct event_stack stack;
	struct event event = ring_sample_event(series->ring, record, &stack);

	if (event.weight > MAX_AMOUNT || event.type != series->type)
		return -EBADMSG;
	emit(series, event);
	return 0;
}

/* Each site of the live table belongs to one thread, so a child never adds to one of its parent's.
 * A site that is older than the child's ring therefore holds only inherited blocks. */
static int emit_site(void *context, const struct reader_record *site)
{
	struct series *series = context;
	const struct segment_identity *identity = series->ring->identity;
	struct reader_record record = *site;

	if (identity->flags & SEGMENT_FORKED && site->header.time_ns < identity->start_time_ns)
		record.header.flags |= RECORD_INHERITED;
	return emit_record(series, &record);
}

static void emit_lost(void *series, uint64_t objects, uint64_t bytes)
{
	if (objects <= MAX_AMOUNT && bytes <= MAX_AMOUNT && (objects || bytes))
		emit(series,
		     (struct event){.kind = EVENT_LOST, .size = {objects, bytes}, .weight = bytes});
}

/* A stack from a dump. It becomes several records if one can't count so many objects. */
static void emit_stack(struct series *series, const uint64_t *frames, size_t depth,
		       bool is_truncated, struct profile_values values)
{
	struct reader_record record = {
		.header = {.type = profile_type_record(series->type),
			   .flags = is_truncated ? RECORD_TRUNCATED : 0,
			   .frame_count = (uint16_t)depth},
		.frames = frames,
	};

	if (depth == 0)
		emit_lost(series, values.count, values.weight);
	if (depth == 0 || values.count > MAX_AMOUNT || (values.count == 0 && values.weight == 0))
		return;
	values.count = MAX(values.count, 1);
	for (uint64_t parts = (values.count - 1) / UINT32_MAX + 1; parts > 0; parts--) {
		record.header.extra_count = (uint32_t)(values.count / parts - 1);
		record.header.weight = values.weight / parts;
		emit_record(series, &record);
		values.count -= values.count / parts;
		values.weight -= record.header.weight;
	}
}

void ring_heap_take_dump(struct ring_heap *heap, struct ring *ring, const struct memory_copy *copy,
			 struct profile_values *emitted)
{
	size_t count;
	struct dump_growth *growth = ring_dumps_poll(&heap->dumps, ring, copy, emitted, &count);

	if (growth) {
		struct series series = {ring, &ring->context->sinks, PROFILE_ALLOC, LANE_UNNUMBERED,
					.time_ns = ring_unique_now_ns(ring)};

		for (const struct dump_growth *stack = growth; stack < growth + count; stack++)
			emit_stack(&series, stack->frames, stack->depth, stack->is_truncated,
				   stack->allocated);
		free(growth);
	}
	ring_note_dump(ring, heap->dumps.slot.time_ns);
}

/* A ring has dumps or a live table, never both. */
static void emit_live_blocks(struct series *series, const struct dump_stacks *dumped)
{
	const struct ring *ring = series->ring;
	struct profile_values missing = dump_amount_less(dumped->total.live, dumped->sum.live);

	for (uint32_t id = 0; id < dumped->keys.count; id++) {
		size_t size;
		const uint64_t *frames = interner_key(&dumped->keys, id, &size);

		emit_stack(series, frames, size / sizeof *frames, dumped->items[id].is_truncated,
			   dumped->items[id].counts.live);
	}
	emit_lost(series, missing.count, missing.weight);

	int result = reader_visit_live(ring->reader,
				       &(struct reader_sink){emit_site, emit_lost, series});
	if (result < 0 && result != -ENOENT)
		log_message(LOG_WARNING, "can't read all that %s (pid %u) has in use: %s",
			    ring->identity->app, ring->identity->pid, reader_error_text(result));
}

static void emit_caveats(const struct series *series, const struct ring_dumps *dumps)
{
	const struct ring *ring = series->ring;
	struct event event = {.kind = EVENT_READING_CAVEAT,
			      .type = series->type,
			      .host = &ring->host,
			      .lane = LANE_UNNUMBERED,
			      .roles = series->roles,
			      .since_ns = series->time_ns,
			      .time_ns = series->time_ns};

	if (dumps->is_wanted)
		event.before.records = CAVEAT_DUMPED;
	else if (ring_is_past(ring) && !ring_seen_end_ns(ring))
		event.before.records = CAVEAT_UNDATED;
	if (dumps->slot.time_ns) {
		event.since_ns = MIN(dumps->slot.time_ns, event.time_ns);
		if (!ring_dumps_give_allocations(dumps, ring))
			event.before.records |= CAVEAT_NO_ALLOCATIONS;
	}
	if (event.before.records)
		sinks_emit(series->sinks, &event);
}

void ring_heap_read(struct ring_heap *heap, struct ring *ring, unsigned roles, bool is_gone)
{
	const struct ring_dumps *dumps = &heap->dumps;
	struct event end = {.kind = EVENT_READING_END};

	if (!host_records(&ring->host, PROFILE_INUSE))
		return;

	struct series series = {ring,
				&ring->context->sinks,
				PROFILE_INUSE,
				lane_of_type(PROFILE_INUSE),
				.time_ns = ring_unique_now_ns(ring),
				.roles = roles};
	if (!is_gone) {
		emit_caveats(&series, dumps);
		/* Until jemalloc's first dump the heap is unknown. A reading would call it empty.
		 */
		if (dumps->is_wanted && !dumps->slot.time_ns)
			return;
		emit_live_blocks(&series, &dumps->stacks);
		end.known_types = dumps->is_wanted && !ring_dumps_give_allocations(dumps, ring)
					  ? TYPE_BIT(PROFILE_INUSE)
					  : TYPES_MEMORY;
	}
	if (!roles)
		series.lane = LANE_INTERIM_READING;
	emit(&series, end);
}

void ring_heap_read_if_due(struct ring_heap *heap, struct ring *ring)
{
	if (!(sinks_kinds(&ring->context->sinks) & EVENTS_INTERIM_READINGS) || ring->ended ||
	    !host_records(&ring->host, PROFILE_INUSE) ||
	    clock_ns(CLOCK_MONOTONIC) < heap->interim_due_ns)
		return;

	/* An age of 0 means that the host's clock is ahead of ours. */
	uint64_t age_ns = ring_age_ns(ring);
	if (age_ns && age_ns < MIN_INTERIM_PAUSE_NS)
		return;

	uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	ring_heap_read(heap, ring, 0, false);
	cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;

	uint64_t pause_ns = MIN(MAX(age_ns / 4, MIN_INTERIM_PAUSE_NS), MAX_INTERIM_PAUSE_NS);
	heap->interim_due_ns =
		clock_ns(CLOCK_MONOTONIC) + MAX(pause_ns, cost_ns * INTERIM_PAUSE_PER_COST);
}

void ring_heap_peek(struct ring_heap *heap, struct ring *ring, const struct sink *sink)
{
	if (host_records(&ring->host, PROFILE_INUSE))
		emit_live_blocks(&(struct series){ring, ONLY_SINK(sink), .type = PROFILE_INUSE},
				 &heap->dumps.stacks);
}
