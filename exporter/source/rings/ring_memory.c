#include "exporter/source/rings/ring_memory.h"
#include "exporter/source/rings/ring_source.h"
#include "shm/memory/kernel_figures.h"
#include "shm/ring/live_reader.h"

#include <stdio.h>
#include <sys/param.h>
#include <xxhash.h>

#define LOOK_INTERVAL_NS (5 * NS_PER_SECOND)
#define REQUEST_PAUSE_PER_COST 50
/* Longer than scrapes lie apart. */
#define STAYS_WANTED_NS (300 * NS_PER_SECOND)

static _Atomic uint64_t wanted_ns;

void host_memory_want(void)
{
	wanted_ns = clock_ns(CLOCK_MONOTONIC);
}

static bool was_wanted_within(uint64_t span_ns)
{
	uint64_t then_ns = wanted_ns;

	return then_ns && clock_ns(CLOCK_MONOTONIC) - then_ns < span_ns;
}

void host_memory_fini(struct host_memory *memory)
{
	interner_fini(&memory->stacks);
}

static void note_stack(struct interner *stacks, const struct reader_record *record)
{
	if (stacks->count > MEMORY_MAX_COUNTED_STACKS)
		return;

	uint64_t hash = XXH3_64bits(record->frames, record->header.frame_count * sizeof(uint64_t));
	interner_add(stacks, &hash, sizeof hash);
}

void host_memory_note_allocation(struct host_memory *memory, const struct reader_record *record)
{
	note_stack(&memory->stacks, record);
}

struct census {
	struct host_memory *memory;
	struct interner stacks;
	struct profile_values live;
};

static void count_lost(void *context, uint64_t objects, uint64_t bytes)
{
	profile_values_add(&((struct census *)context)->live,
			   (struct profile_values){objects, bytes});
}

static int count_record(void *context, const struct reader_record *record)
{
	struct census *census = context;

	count_lost(census, (uint64_t)record->header.extra_count + 1, record->header.weight);
	note_stack(&census->stacks, record);
	note_stack(&census->memory->stacks, record);
	return 0;
}

static void set_live(struct memory_figures *figures, struct profile_values live)
{
	figures_set(figures, HEAP_FIGURE_INUSE_OBJECTS, live.count);
	figures_set(figures, HEAP_FIGURE_INUSE_BYTES, live.weight);
}

/* After set_live. A child may have inherited more than it has allocated. */
static void set_allocated(struct memory_figures *figures, struct profile_values allocated)
{
	uint64_t live_objects = figures->values[HEAP_FIGURE_INUSE_OBJECTS];
	uint64_t live_bytes = figures->values[HEAP_FIGURE_INUSE_BYTES];

	figures_set(figures, HEAP_FIGURE_ALLOC_OBJECTS, allocated.count);
	figures_set(figures, HEAP_FIGURE_ALLOC_BYTES, allocated.weight);
	if (allocated.count >= live_objects && allocated.weight >= live_bytes) {
		figures_set(figures, HEAP_FIGURE_FREED_OBJECTS, allocated.count - live_objects);
		figures_set(figures, HEAP_FIGURE_FREED_BYTES, allocated.weight - live_bytes);
	}
}

static struct profile_values sum_allocations(struct host *host)
{
	const uint64_t *counters = host->status.counters;
	const struct lane_cursor *cursors = host->progress->cursors;
	struct profile_values sum = {counters[COUNTER_DROPPED_ALLOC_OBJECTS],
				     counters[COUNTER_DROPPED_ALLOC_BYTES]};

	for (uint32_t lane = 0; lane < host->progress->totals.lanes; lane++)
		if (reader_lane_type(host->reader, lane) == RECORD_ALLOC)
			profile_values_add(&sum, (struct profile_values){cursors[lane].records,
									 cursors[lane].weight});
	return sum;
}

/* The live table of an ended host shows its very end, so it is no older than any other figure. */
static uint64_t last_alive_ns(const struct host *host)
{
	uint64_t time_ns = MAX(host->tap_clock.newest_record_ns, host->identity->start_time_ns);

	time_ns = MAX(time_ns, MAX(host->tap_clock.alive_ns, host_tap_seen_end_ns(host)));
	return MAX(time_ns, reading_time_ns(&host->memory.reading));
}

static void count_sampled_heap(struct host *host, struct memory_figures *figures)
{
	struct census census = {.memory = &host->memory};

	if (reader_visit_live(host->reader,
			      &(struct reader_sink){count_record, count_lost, &census}) == 0) {
		figures->kind = host->identity->unwinder;
		figures->time_ns = host->ended || host->tap_clock.stopped
					   ? last_alive_ns(host)
					   : clock_ns(CLOCK_REALTIME);
		set_live(figures, census.live);
		set_allocated(figures, sum_allocations(host));
		if (census.stacks.count <= MEMORY_MAX_COUNTED_STACKS)
			figures_set(figures, HEAP_FIGURE_LIVE_STACKS, census.stacks.count);
		if (host->memory.stacks.count <= MEMORY_MAX_COUNTED_STACKS)
			figures_set(figures, HEAP_FIGURE_TOTAL_STACKS, host->memory.stacks.count);
	}
	interner_fini(&census.stacks);
}

static void count_dumped_heap(const struct host_dump *dump, struct memory_figures *figures)
{
	const struct dump_counts *total = &dump->stacks.total;
	uint32_t live_stacks = 0;

	for (uint32_t id = 0; id < dump->stacks.frames.count; id++)
		live_stacks += dump->stacks.entries[id].counts.live.objects > 0;
	figures->kind = HEAP_CAPTURED_BY_JEMALLOC;
	figures->time_ns = dump->slot.time_ns;
	set_live(figures, dump_amount_values(total->live));
	figures_set(figures, HEAP_FIGURE_LIVE_STACKS, live_stacks);
	if (!(dump->slot.flags & DUMP_ACCUMULATES))
		return;
	set_allocated(figures, dump_amount_values(total->allocated));
	figures_set(figures, HEAP_FIGURE_TOTAL_STACKS, dump->stacks.frames.count);
}

static void look_from_outside(struct host *host, struct memory_figures *groups)
{
	struct memory_figures process = {.time_ns = clock_ns(CLOCK_REALTIME),
					 .flags = MEMORY_FROM_OUTSIDE};
	struct memory_figures cgroup = process;
	char folder[32];

	snprintf(folder, sizeof folder, "/proc/%d", (int)host->process.pid);
	process_figures_read(folder, &process);
	cgroup_figures_read(folder, "/proc/self/mountinfo", &cgroup);
	/* Otherwise the PID may be another's by now, or the process half gone. */
	if (process.known && reader_host_alive(host->fd)) {
		groups[MEMORY_PROCESS] = process;
		groups[MEMORY_CGROUP] = cgroup;
	}
}

static uint64_t age_ns(const struct host *host)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);

	return now_ns - MIN(now_ns, host->identity->start_time_ns);
}

/* Adds what the host does not gather itself. */
static void look(struct host *host)
{
	struct host_memory *memory = &host->memory;
	struct memory_figures *groups = memory->reading.groups;
	uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (memory->gatherer == GATHERER_NONE && host->process.pid && !host->ended)
		look_from_outside(host, groups);
	groups[MEMORY_HEAP] = (struct memory_figures){0};
	if (host->dump.slot.time_ns)
		count_dumped_heap(&host->dump, &groups[MEMORY_HEAP]);
	else if (host_records(host, PROFILE_INUSE))
		count_sampled_heap(host, &groups[MEMORY_HEAP]);

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;
	memory->due_ns = now_ns + memory_pause_ns(LOOK_INTERVAL_NS, age_ns(host), cost_ns,
						  MEMORY_PAUSE_PER_COST);
	memory->earliest_ns = now_ns + cost_ns * REQUEST_PAUSE_PER_COST;
}

static void take_ring_reading(struct host_memory *memory, const struct memory_copy *copy)
{
	const struct reading_slot *slots = copy->section.readings;
	const struct reading_slot *slot = MAX(slots[0].serial, slots[1].serial) == memory->serial
						  ? NULL
						  : memory_copy_reading(copy);

	memory->gatherer = copy->section.gatherer;
	if (slot) {
		memory->serial = slot->serial;
		memcpy(memory->reading.groups, slot->reading.groups,
		       MEMORY_HEAP * sizeof(struct memory_figures));
	}
	if (memory->gatherer != GATHERER_HOST)
		memory->reading.groups[MEMORY_ALLOCATOR] = (struct memory_figures){
			.flags = memory->gatherer == GATHERER_OFF ? MEMORY_TURNED_OFF
								  : MEMORY_FROM_OUTSIDE};
}

void host_memory_poll(struct host *host, struct window *window)
{
	const struct host_tap *tap = host->commons->tap;
	struct host_memory *memory = &host->memory;
	struct memory_copy copy;

	memory_copy_read(host->fd, &copy);
	host_dump_poll(host, window, &copy);
	take_ring_reading(memory, &copy);
	if (memory->gatherer == GATHERER_OFF || !(tap || was_wanted_within(STAYS_WANTED_NS)))
		return;

	/* A host that gathers sets the pace. */
	bool is_due = memory->gatherer == GATHERER_HOST
			      ? memory->serial != memory->tapped_serial
			      : clock_ns(CLOCK_MONOTONIC) >= memory->due_ns &&
					age_ns(host) >= MEMORY_FIRST_READING_NS;
	if (!is_due && !host->commons->is_copy &&
	    !(host->ended && host_records(host, PROFILE_INUSE)))
		return;
	look(host);
	memory->tapped_serial = memory->serial;
	if (tap && tap->memory && reading_time_ns(&memory->reading))
		tap->memory(tap->context, host->identity, &memory->reading);
}

const struct memory_reading *host_memory_present(struct host *host, uint64_t deadline_ns)
{
	struct host_memory *memory = &host->memory;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct memory_copy copy;

	if (!was_wanted_within(2 * NS_PER_SECOND) || now_ns > deadline_ns)
		return &memory->reading;
	memory_copy_read(host->fd, &copy);
	take_ring_reading(memory, &copy);
	if (memory->gatherer != GATHERER_OFF && now_ns >= memory->earliest_ns) {
		uint64_t due_ns = memory->due_ns;

		look(host);
		memory->due_ns = due_ns; /* captures keep their own pace */
	}
	return &memory->reading;
}
