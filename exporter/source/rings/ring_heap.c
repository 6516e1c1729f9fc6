#include "exporter/source/rings/ring_heap.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/source/rings/ring_source.h"
#include "shm/base/clock.h"
#include "shm/ring/live_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* More than any address space holds is damage. */
#define MAX_AMOUNT (UINT64_C(1) << 48)

/* Interim snapshots come a quarter of the process's age apart, within these bounds. */
#define MIN_INTERIM_PAUSE_NS (200 * NS_PER_MS)
#define MAX_INTERIM_PAUSE_NS (5 * NS_PER_SECOND)
#define INTERIM_PAUSE_PER_COST 500

struct reading {
	struct host *host;
	struct window *window; /* NULL when only captures are told */
	bool is_tapped;
	struct tap_event next; /* its type, lane, time and place */
};

static void tell_tap(struct reading *reading, enum tap_kind kind, struct tap_totals size,
		     const struct reader_record *record)
{
	struct tap_event *next = &reading->next;

	if (!reading->is_tapped)
		return;
	next->kind = kind;
	next->size = size;
	next->booked_weight = size.weight;
	host_tap_send(reading->host, next, record);
	next->before.records += size.records;
	next->before.weight += size.weight;
}

static int add_record(void *context, const struct reader_record *record)
{
	struct reading *reading = context;
	const struct record_header *header = &record->header;

	if (header->weight > MAX_AMOUNT ||
	    profile_type_of_record(header->type) != reading->next.type)
		return -EBADMSG;
	if (reading->window)
		window_add_record(reading->window, &reading->host->source, record, header->weight);
	tell_tap(reading, TAP_RECORD,
		 (struct tap_totals){(uint64_t)header->extra_count + 1, header->weight}, record);
	return 0;
}

/* A site belongs to one thread, so a child adds to none of its parent's. */
static int add_site(void *context, const struct reader_record *site)
{
	const struct segment_identity *identity = ((struct reading *)context)->host->identity;
	struct reader_record record = *site;

	if (identity->flags & SEGMENT_FORKED && site->header.time_ns < identity->start_time_ns)
		record.header.flags |= RECORD_INHERITED;
	return add_record(context, &record);
}

static void add_lost(void *context, uint64_t objects, uint64_t bytes)
{
	struct reading *reading = context;

	if (objects > MAX_AMOUNT || bytes > MAX_AMOUNT || (objects == 0 && bytes == 0))
		return;
	if (reading->window)
		window_add_marker(reading->window, &reading->host->source, reading->next.type,
				  MARKER_LOST, (struct profile_values){objects, bytes});
	tell_tap(reading, TAP_LOST, (struct tap_totals){objects, bytes}, NULL);
}

/* As several records, where one can't count so many objects. */
static void add_stack(struct reading *reading, const uint64_t *frames, size_t depth,
		      bool is_truncated, struct profile_values values)
{
	struct reader_record record = {
		.header = {.type = profile_type_record(reading->next.type),
			   .flags = is_truncated ? RECORD_TRUNCATED : 0,
			   .time_ns = reading->next.time_ns,
			   .frame_count = (uint16_t)depth},
		.frames = frames,
	};

	if (depth == 0)
		add_lost(reading, values.count, values.weight);
	if (depth == 0 || values.count > MAX_AMOUNT || (values.count == 0 && values.weight == 0))
		return;
	values.count = MAX(values.count, 1);
	for (uint64_t parts = (values.count - 1) / UINT32_MAX + 1; parts > 0; parts--) {
		record.header.extra_count = (uint32_t)(values.count / parts - 1);
		record.header.weight = values.weight / parts;
		add_record(reading, &record);
		values.count -= values.count / parts;
		values.weight -= record.header.weight;
	}
}

static struct reading start_reading(struct host *host, struct window *window,
				    enum profile_type type, enum tap_lane lane, uint64_t time_ns)
{
	if (window) {
		window->types |= TYPES_MEMORY;
		window->heap_interval_bytes =
			MAX(window->heap_interval_bytes, host->identity->heap_interval_bytes);
	}
	return (struct reading){
		.host = host,
		.window = window,
		.is_tapped = time_ns != 0,
		.next = {.type = type, .lane = lane, .since_ns = time_ns, .time_ns = time_ns},
	};
}

void host_book_growth(struct host *host, struct window *window, const struct heap_growth *stacks,
		      size_t count)
{
	struct reading allocations = start_reading(host, window, PROFILE_ALLOC, TAP_LANE_UNNUMBERED,
						   host_tap_moment(host));

	for (const struct heap_growth *stack = stacks; stack < stacks + count; stack++)
		add_stack(&allocations, stack->frames, stack->depth, stack->is_truncated,
			  stack->allocated);
}

static void add_dumped(struct reading *reading, const struct dump_stacks *stacks)
{
	struct dump_amount missing = dump_amount_less(stacks->total.live, stacks->sum.live);

	for (uint32_t id = 0; id < stacks->frames.count; id++) {
		const struct dump_entry *entry = &stacks->entries[id];
		size_t size;
		const uint64_t *frames = interner_key(&stacks->frames, id, &size);

		add_stack(reading, frames, size / sizeof *frames, entry->is_truncated,
			  dump_amount_values(entry->counts.live));
	}
	add_lost(reading, missing.objects, missing.bytes);
}

static void add_all_live(struct reading *reading)
{
	struct host *host = reading->host;

	/* A ring has dumps or a table, never both. */
	add_dumped(reading, &host->dump.stacks);

	int result =
		reader_visit_live(host->reader, &(struct reader_sink){add_site, add_lost, reading});
	if (result < 0 && result != -ENOENT)
		log_message(LOG_WARNING, "can't read all that %s (pid %u) has in use: %s",
			    host->identity->app, host->identity->pid, reader_error_text(result));
}

static void tell_caveats(const struct reading *reading)
{
	struct host *host = reading->host;
	const struct host_dump *dump = &host->dump;
	struct tap_event event = {.kind = TAP_CAVEAT,
				  .type = PROFILE_INUSE,
				  .lane = TAP_LANE_UNNUMBERED,
				  .since_ns = reading->next.time_ns,
				  .time_ns = reading->next.time_ns};

	if (dump->is_wanted)
		event.before.records = CAVEAT_DUMPED;
	else if ((host->ended || host->tap_clock.stopped) && !host_tap_seen_end_ns(host))
		event.before.records = CAVEAT_UNDATED;
	if (dump->slot.time_ns) {
		event.since_ns = MIN(dump->slot.time_ns, event.time_ns);
		if (!host_dump_gives_allocations(host))
			event.before.records |= CAVEAT_NO_ALLOCATIONS;
	}
	if (event.before.records)
		host_tap_send(host, &event, NULL);
}

/* Until jemalloc's first dump the heap is unknown, and a snapshot would call it empty. */
static unsigned known_types(const struct host *host)
{
	if (host->dump.is_wanted && !host->dump.slot.time_ns)
		return 0;
	return host->dump.is_wanted && !host_dump_gives_allocations(host) ? TYPE_BIT(PROFILE_INUSE)
									  : TYPES_MEMORY;
}

static void take_snapshot(struct host *host, struct window *window, bool is_empty)
{
	if (!host_records(host, PROFILE_INUSE))
		return;

	struct reading reading =
		start_reading(host, window, PROFILE_INUSE, TAP_LANE_INUSE, host_tap_moment(host));
	if (!is_empty) {
		tell_caveats(&reading);
		if (window) {
			window->known_types |= known_types(host);
			window->unknown_types |= TYPES_MEMORY & ~known_types(host);
		}
		if (!known_types(host))
			return;
		add_all_live(&reading);
	}
	if (!window)
		reading.next.lane = TAP_LANE_INTERIM;
	tell_tap(&reading, TAP_SNAPSHOT, (struct tap_totals){0}, NULL);
}

void host_heap_poll(struct host *host)
{
	const struct host_tap *tap = host->commons->tap;

	if (!tap || !tap->wants_interim_snapshots || host->ended ||
	    !host_records(host, PROFILE_INUSE) || clock_ns(CLOCK_MONOTONIC) < host->snapshot_due_ns)
		return;

	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	uint64_t age_ns = now_ns - MIN(now_ns, host->identity->start_time_ns);
	if (age_ns < MIN_INTERIM_PAUSE_NS && now_ns >= host->identity->start_time_ns)
		return;

	uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	take_snapshot(host, NULL, false);
	cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;

	uint64_t pause_ns = MIN(MAX(age_ns / 4, MIN_INTERIM_PAUSE_NS), MAX_INTERIM_PAUSE_NS);
	host->snapshot_due_ns =
		clock_ns(CLOCK_MONOTONIC) + MAX(pause_ns, cost_ns * INTERIM_PAUSE_PER_COST);
}

void host_read_inuse(struct host *host, struct window *window)
{
	take_snapshot(host, window, false);
}

void host_peek_inuse(struct host *host, struct window *window)
{
	if (!host_records(host, PROFILE_INUSE))
		return;

	struct reading reading = start_reading(host, window, PROFILE_INUSE, TAP_LANE_INUSE, 0);
	add_all_live(&reading);
}

void host_book_last_inuse(struct host *host, struct window *window, bool is_empty)
{
	host->source.has_stopped = host->status.state == SEGMENT_STOPPED;
	if (!host->progress->totals.end_booked) {
		take_snapshot(host, window, is_empty);
		if (!is_empty)
			host_dump_remark_on_end(host);
	}
	host->progress->totals.end_booked = true;
}
