#include "exporter/source/rings/ring_memory.h"
#include "shm/base/clock.h"
#include "shm/memory/kernel_figures.h"
#include "shm/ring/live_reader.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#define GATHER_INTERVAL_NS (5 * NS_PER_SECOND)
#define REQUEST_PAUSE_PER_COST 50

void ring_memory_fini(struct ring_memory *memory)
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

void ring_memory_note_allocation(struct ring_memory *memory, const struct reader_record *record)
{
	note_stack(&memory->stacks, record);
}

struct live_count {
	struct ring_memory *memory;
	struct interner stacks;
	struct profile_values total;
};

static void count_blocks(void *context, uint64_t objects, uint64_t bytes)
{
	profile_values_add(&((struct live_count *)context)->total,
			   (struct profile_values){objects, bytes});
}

static int count_site(void *context, const struct reader_record *record)
{
	struct live_count *count = context;

	count_blocks(count, (uint64_t)record->header.extra_count + 1, record->header.weight);
	note_stack(&count->stacks, record);
	note_stack(&count->memory->stacks, record);
	return 0;
}

static void set_live(struct memory_figures *figures, struct profile_values live)
{
	figures_set(figures, HEAP_FIGURE_INUSE_OBJECTS, live.count);
	figures_set(figures, HEAP_FIGURE_INUSE_BYTES, live.weight);
}

/* Call set_live first. A forked child may have inherited more than it has allocated. */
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

static struct profile_values sum_allocations(const struct ring_memory *memory)
{
	const uint64_t *counters = memory->ring->status.counters;
	const struct lane_cursor *cursors = memory->progress->cursors;
	struct profile_values sum = {counters[COUNTER_DROPPED_ALLOC_OBJECTS],
				     counters[COUNTER_DROPPED_ALLOC_BYTES]};

	for (uint32_t lane = 0; lane < memory->progress->totals.lanes; lane++)
		if (reader_lane_type(memory->ring->reader, lane) == RECORD_ALLOC)
			profile_values_add(&sum, (struct profile_values){cursors[lane].records,
									 cursors[lane].weight});
	return sum;
}

/* The live table of an ended host shows its very end, so it is no older than any other figure. */
static uint64_t last_alive_ns(const struct ring_memory *memory)
{
	const struct ring *ring = memory->ring;
	uint64_t time_ns = MAX(ring->times.newest_record_ns, ring->identity->start_time_ns);

	time_ns = MAX(time_ns, MAX(ring->times.alive_ns, ring_seen_end_ns(ring)));
	return MAX(time_ns, reading_time_ns(&memory->reading));
}

static void count_sampled_heap(struct ring_memory *memory, struct memory_figures *figures)
{
	const struct ring *ring = memory->ring;
	struct live_count live = {.memory = memory};

	if (reader_visit_live(ring->reader,
			      &(struct reader_sink){count_site, count_blocks, &live}) == 0) {
		figures->kind = ring->identity->unwinder;
		figures->time_ns =
			ring_is_past(ring) ? last_alive_ns(memory) : clock_ns(CLOCK_REALTIME);
		set_live(figures, live.total);
		set_allocated(figures, sum_allocations(memory));
		if (live.stacks.count <= MEMORY_MAX_COUNTED_STACKS)
			figures_set(figures, HEAP_FIGURE_LIVE_STACKS, live.stacks.count);
		if (memory->stacks.count <= MEMORY_MAX_COUNTED_STACKS)
			figures_set(figures, HEAP_FIGURE_TOTAL_STACKS, memory->stacks.count);
	}
	interner_fini(&live.stacks);
}

static void count_dumped_heap(const struct ring_dumps *dumps, struct memory_figures *figures)
{
	const struct dump_counts *total = &dumps->stacks.total;
	uint32_t live_stacks = 0;

	for (uint32_t id = 0; id < dumps->stacks.keys.count; id++)
		live_stacks += dumps->stacks.items[id].counts.live.count > 0;
	figures->kind = HEAP_CAPTURED_BY_JEMALLOC;
	figures->time_ns = dumps->slot.time_ns;
	set_live(figures, total->live);
	figures_set(figures, HEAP_FIGURE_LIVE_STACKS, live_stacks);
	if (!(dumps->slot.flags & DUMP_ACCUMULATES))
		return;
	set_allocated(figures, total->allocated);
	figures_set(figures, HEAP_FIGURE_TOTAL_STACKS, dumps->stacks.keys.count);
}

static void read_from_proc(const struct ring *ring, struct memory_figures *groups)
{
	struct memory_figures process = {.time_ns = clock_ns(CLOCK_REALTIME),
					 .flags = MEMORY_FROM_OUTSIDE};
	struct memory_figures cgroup = process;
	char folder[32];

	snprintf(folder, sizeof folder, "/proc/%d", (int)ring->process.pid);
	process_figures_read(folder, &process);
	cgroup_figures_read(folder, "/proc/self/mountinfo", &cgroup);
	/* If the host has died, its PID may be another's by now, or the process half gone. */
	if (process.known && reader_host_alive(ring->fd)) {
		groups[MEMORY_PROCESS] = process;
		groups[MEMORY_CGROUP] = cgroup;
	}
}

/* Adds the figures that the host does not gather itself. Returns when the next time is due. */
static uint64_t gather(struct ring_memory *memory)
{
	const struct ring *ring = memory->ring;
	struct memory_figures *groups = memory->reading.groups;
	uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (memory->gatherer == GATHERER_NONE && ring->process.pid && !ring->ended)
		read_from_proc(ring, groups);
	groups[MEMORY_HEAP] = (struct memory_figures){0};
	if (memory->dumps->slot.time_ns)
		count_dumped_heap(memory->dumps, &groups[MEMORY_HEAP]);
	else if (host_records(&ring->host, PROFILE_INUSE))
		count_sampled_heap(memory, &groups[MEMORY_HEAP]);

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;
	memory->earliest_ns = now_ns + cost_ns * REQUEST_PAUSE_PER_COST;
	return now_ns + memory_pause_ns(GATHER_INTERVAL_NS, ring_age_ns(ring), cost_ns,
					MEMORY_PAUSE_PER_COST);
}

static void take_published(struct ring_memory *memory, const struct memory_copy *copy)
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

static bool is_due(const struct ring_memory *memory)
{
	const struct ring *ring = memory->ring;

	if (ring->context->is_copy || (ring->ended && host_records(&ring->host, PROFILE_INUSE)))
		return true;
	/* A host that gathers its own figures sets the pace. */
	if (memory->gatherer == GATHERER_HOST)
		return memory->serial != memory->emitted_serial;
	return clock_ns(CLOCK_MONOTONIC) >= memory->due_ns &&
	       ring_age_ns(ring) >= MEMORY_FIRST_READING_NS;
}

void ring_memory_poll(struct ring_memory *memory, const struct memory_copy *copy)
{
	const struct sinks *sinks = &memory->ring->context->sinks;
	bool is_wanted = memory->ring->context->wants_memory_figures ||
			 sinks_kinds(sinks) & EVENT_BIT(EVENT_MEMORY_FIGURES);

	take_published(memory, copy);
	if (memory->gatherer == GATHERER_OFF || !is_wanted || !is_due(memory))
		return;
	memory->due_ns = gather(memory);
	memory->emitted_serial = memory->serial;

	uint64_t time_ns = reading_time_ns(&memory->reading);
	if (time_ns)
		sinks_emit(sinks, &(struct event){.kind = EVENT_MEMORY_FIGURES,
						  .host = &memory->ring->host,
						  .time_ns = time_ns,
						  .figures = &memory->reading});
}

void ring_memory_refresh(struct ring_memory *memory)
{
	struct memory_copy copy;

	memory_copy_read(memory->ring->fd, &copy);
	take_published(memory, &copy);
	if (memory->gatherer != GATHERER_OFF && clock_ns(CLOCK_MONOTONIC) >= memory->earliest_ns)
		gather(memory);
}
