#include "exporter/sink/heap_coverage.h"
#include "exporter/base/log.h"
#include "shm/base/clock.h"

#include <sys/param.h>

/* A reading this recent would be printed as 0.0 s old. */
#define FRESH_NS (50 * NS_PER_MS)

struct covered_process {
	uint32_t pid;
	uint64_t reading_ns;  /* 0 without one */
	uint64_t ended_ns;    /* 0 while it runs */
	uint64_t read_age_ns; /* how old the heap was by `reading_ns` */
	unsigned caveats;
	bool has_allocations;
};

void heap_coverage_fini(struct heap_coverage *coverage)
{
	map_fini(coverage);
}

static void take(void *context, const struct event *event)
{
	struct heap_coverage *coverage = context;
	const struct segment_identity *identity = event->host->identity;

	/* Most events are samples of a process that was noted already. */
	bool is_allocation = event->type == PROFILE_ALLOC;
	if (event->kind == EVENT_SAMPLE && coverage->last_serial == event->host->serial &&
	    (!is_allocation || coverage->last_has_allocations))
		return;
	coverage->last_serial = event->host->serial;
	coverage->last_has_allocations = true;
	if (!host_records(event->host, PROFILE_INUSE))
		return;

	/* The rings of one lineage count as one process, as they do for its readings. */
	uint32_t key[] = {segment_lineage(identity), identity->pid};
	struct covered_process *process = map_at(coverage, key, sizeof key);
	process->pid = identity->pid;
	process->has_allocations |= is_allocation;
	coverage->has_allocations |= is_allocation;
	coverage->last_has_allocations = process->has_allocations;
	if (event->kind == EVENT_READING_CAVEAT)
		process->caveats |= event->before.records & ~(uint64_t)CAVEAT_UNDATED;
	if (event->kind == EVENT_READING_CAVEAT && event->roles & READING_FINAL) {
		process->caveats |= event->before.records;
		process->read_age_ns = event->time_ns - event->since_ns;
	}
	if (event->kind == EVENT_HOST_ENDED)
		process->ended_ns = MAX(process->ended_ns, event->time_ns);
	if (event->kind == EVENT_READING_END && event->roles & READING_FINAL) {
		process->reading_ns = event->time_ns;
		coverage->has_reading = true;
	}
}

struct sink heap_coverage_sink(struct heap_coverage *coverage)
{
	return (struct sink){take, coverage, EVENTS_OF_PROFILES};
}

static uint64_t age_ns(const struct covered_process *process, uint64_t end_ns)
{
	if (process->ended_ns >= process->reading_ns)
		end_ns = process->ended_ns;
	return end_ns - MIN(end_ns, process->reading_ns) + process->read_age_ns;
}

static bool lacks_allocations(const struct covered_process *process)
{
	return process->caveats & CAVEAT_NO_ALLOCATIONS && !process->has_allocations;
}

unsigned heap_coverage_unknown_types(const struct heap_coverage *coverage)
{
	unsigned types = coverage->has_reading ? 0 : TYPE_BIT(PROFILE_INUSE);

	for (uint32_t id = 0; !coverage->has_allocations && id < coverage->keys.count; id++) {
		const struct covered_process *process = &coverage->items[id];

		if (lacks_allocations(process) ||
		    (process->caveats & CAVEAT_DUMPED && !coverage->has_reading))
			types |= TYPE_BIT(PROFILE_ALLOC);
	}
	return types;
}

static void warn_of_caveats(const struct heap_coverage *coverage, bool is_cut)
{
	const struct covered_process *undated = NULL, *lacking = NULL;

	for (uint32_t id = 0; id < coverage->keys.count; id++) {
		if (coverage->items[id].caveats & CAVEAT_UNDATED)
			undated = &coverage->items[id];
		if (lacks_allocations(&coverage->items[id]))
			lacking = &coverage->items[id];
	}
	if (undated && is_cut)
		log_message(LOG_WARNING,
			    "memory in use may be from after this time range: the ring of pid %u "
			    "has only the heap of its last moment, and does not tell when that was",
			    undated->pid);
	if (lacking)
		log_message(LOG_WARNING,
			    "what pid %u allocated is unknown: jemalloc tells that only with "
			    "prof_accum:true in MALLOC_CONF, and only to an exporter that records "
			    "as it runs",
			    lacking->pid);
}

void heap_coverage_report(const struct heap_coverage *coverage, uint64_t end_ns, bool is_cut,
			  bool quiet)
{
	uint32_t count = coverage->keys.count;
	uint32_t unknown = 0, unknown_pid = 0, oldest_pid = 0;
	uint64_t oldest_ns = 0;

	for (const struct covered_process *process = coverage->items;
	     count && process < coverage->items + count; process++) {
		if (!process->reading_ns) {
			unknown++;
			unknown_pid = process->pid;
		} else if (age_ns(process, end_ns) > oldest_ns) {
			oldest_ns = age_ns(process, end_ns);
			oldest_pid = process->pid;
		}
	}
	if (unknown && unknown == count)
		log_message(LOG_WARNING, "memory in use is unknown, and is left out: the live heap "
					 "had not been read by the end of this time range");
	else if (unknown)
		log_message(LOG_WARNING,
			    "memory in use leaves out %u of %u processes, such as pid %u: their "
			    "live heap had not been read by the end of this time range",
			    unknown, count, unknown_pid);
	warn_of_caveats(coverage, is_cut);
	if (quiet || oldest_ns < FRESH_NS)
		return;
	if (count - unknown == 1)
		log_result("memory in use was last read %.1f s before the end of this time range",
			   (double)oldest_ns / NS_PER_SECOND);
	else
		log_result(
			"memory in use was last read up to %.1f s (pid %u) before the end of this "
			"time range",
			(double)oldest_ns / NS_PER_SECOND, oldest_pid);
}
