#include "exporter/source/rings/ring_dumps.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

#define ABSENT_GRACE_NS (5 * NS_PER_SECOND)
#define OLD_DUMP_NS (100 * NS_PER_MS)

/* Bit numbers, after those of enum jemalloc_state. */
enum warning {
	WARNING_NO_TOTALS = JEMALLOC_DUMP_FAILED + 1,
	WARNING_INCOMPLETE,
	WARNING_UNREADABLE,
	WARNING_NO_DUMP,
	WARNING_OLD_DUMP,
};

static bool is_first(struct dump_warnings *warnings, unsigned warning)
{
	bool was_logged = warnings->logged >> warning & 1;

	warnings->logged |= 1U << warning;
	return !was_logged;
}

static void warn_once(struct ring_dumps *dumps, const struct ring *ring, unsigned warning,
		      enum log_level level, const char *text)
{
	if (!ring->context->is_copy && is_first(dumps->warnings, warning))
		log_message(level, "%s (pid %u) %s", ring->identity->app, ring->identity->pid,
			    text);
}

void dump_warnings_finish(struct dump_warnings *warnings)
{
	if (warnings->absent_since_ns && is_first(warnings, JEMALLOC_ABSENT))
		log_message(LOG_ERROR, "%s has no heap profile, as %s", warnings->absent_from,
			    jemalloc_problem_text(JEMALLOC_ABSENT));
}

static void check_state(struct ring_dumps *dumps, const struct ring *ring, uint32_t state)
{
	struct dump_warnings *warnings = dumps->warnings;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	char text[256];

	if (state != JEMALLOC_ABSENT) {
		/* One process has jemalloc, so those without it are only wrappers. */
		warnings->logged |= 1U << JEMALLOC_ABSENT;
	} else if (!warnings->absent_since_ns) {
		warnings->absent_since_ns = now_ns;
		snprintf(warnings->absent_from, sizeof warnings->absent_from, "%s (pid %u)",
			 ring->identity->app, ring->identity->pid);
	} else if (now_ns - warnings->absent_since_ns > ABSENT_GRACE_NS) {
		dump_warnings_finish(warnings);
	}
	if (state != JEMALLOC_ABSENT && jemalloc_problem_text(state)) {
		snprintf(text, sizeof text, "has no%s heap profile, as %s",
			 dumps->slot.time_ns ? " newer" : "", jemalloc_problem_text(state));
		warn_once(dumps, ring, state, LOG_ERROR, text);
	}
}

/* Rounding can lower a stack's estimate a little, so `allocated` is left at the highest so far.
 * With `has_gaps`, a stack that the dump before lacks may have been emitted all the same. */
static struct profile_values take_growth(const struct dump_stacks *before, bool has_gaps,
					 const void *frames, size_t size,
					 struct profile_values *allocated)
{
	struct profile_values emitted = has_gaps ? *allocated : (struct profile_values){0};
	const struct dump_entry *earlier = map_find(before, frames, size);

	if (earlier)
		emitted = earlier->counts.allocated;

	struct profile_values growth = dump_amount_less(*allocated, emitted);
	*allocated = emitted;
	profile_values_add(allocated, growth);
	return growth;
}

/* The list has an item for each stack, and one more for what they leave out. */
static struct dump_growth *list_growth(struct dump_stacks *before, struct dump_stacks *stacks,
				       struct profile_values *emitted)
{
	uint32_t count = stacks->keys.count;
	struct dump_growth *list = memory_zeroed(count + 1, sizeof *list);

	/* The host has called prof.reset. */
	if (stacks->total.allocated.weight < before->total.allocated.weight / 8 * 7) {
		map_fini(before);
		*emitted = (struct profile_values){0};
	}

	/* The last dump was cut short, or only an earlier exporter saw it. */
	bool has_gaps = emitted->weight && !before->is_whole;
	for (uint32_t id = 0; id < count; id++) {
		struct dump_entry *entry = &stacks->items[id];
		size_t size;
		const uint64_t *frames = interner_key(&stacks->keys, id, &size);
		struct profile_values growth =
			take_growth(before, has_gaps, frames, size, &entry->counts.allocated);

		list[id] = (struct dump_growth){frames, size / sizeof *frames, entry->is_truncated,
						growth};
		profile_values_add(emitted, growth);
	}
	if (has_gaps || !stacks->is_whole) {
		struct profile_values lost = dump_amount_less(stacks->total.allocated, *emitted);

		list[count].allocated = lost;
		profile_values_add(emitted, lost);
	}
	return list;
}

struct dump_growth *ring_dumps_poll(struct ring_dumps *dumps, struct ring *ring,
				    const struct memory_copy *copy, struct profile_values *emitted,
				    size_t *count)
{
	struct dump_growth *growth = NULL;
	struct dump_stacks stacks = {0};
	struct dump_slot slot;
	void *bytes;

	if (copy->section.jemalloc == JEMALLOC_UNWANTED ||
	    !host_records(&ring->host, PROFILE_INUSE))
		return NULL;
	dumps->is_wanted = true;
	dumps->is_profiling = copy->section.jemalloc == JEMALLOC_PROFILING;
	check_state(dumps, ring, copy->section.jemalloc);
	if (memory_copy_dump(ring->fd, copy, dumps->slot.serial, &slot, &bytes) < 0)
		return NULL;

	int result = dump_stacks_read(&stacks, &slot, bytes, ring->identity->max_depth);
	free(bytes);
	if (result < 0) {
		warn_once(dumps, ring, WARNING_UNREADABLE, LOG_ERROR,
			  "has a jemalloc whose dumps are not in the heap_v2 format");
		dumps->slot.serial = slot.serial;
		map_fini(&stacks);
		return NULL;
	}
	if (!stacks.is_whole)
		warn_once(dumps, ring, WARNING_INCOMPLETE, LOG_WARNING,
			  "has a jemalloc dump that is damaged, or too large for its ring; the "
			  "rest shows as [lost]. A larger heap-interval makes it smaller");
	if (!(slot.flags & DUMP_ACCUMULATES))
		warn_once(dumps, ring, WARNING_NO_TOTALS, LOG_WARNING,
			  "gives only inuse_space and inuse_objects; for alloc_space and "
			  "alloc_objects, add prof_accum:true to MALLOC_CONF");
	dumps->slot = slot;
	if (ring_dumps_give_allocations(dumps, ring))
		growth = list_growth(&dumps->stacks, &stacks, emitted);
	*count = stacks.keys.count + 1;
	map_fini(&dumps->stacks);
	dumps->stacks = stacks;
	return growth;
}

bool ring_dumps_give_allocations(const struct ring_dumps *dumps, const struct ring *ring)
{
	/* A copy holds a ring's last seconds. Totals since the start don't belong there, and would
	 * count twice beside a capture of the same time. */
	return dumps->slot.flags & DUMP_ACCUMULATES && !ring->context->is_copy;
}

void ring_dumps_check_end(struct ring_dumps *dumps, const struct ring *ring)
{
	uint64_t end_ns = ring->times.alive_ns;
	char text[128];

	if (dumps->is_profiling && !dumps->slot.serial) {
		warn_once(dumps, ring, WARNING_NO_DUMP, LOG_WARNING,
			  "ended before jemalloc's first dump, so its heap is unknown, and is "
			  "left out");
	} else if (dumps->slot.time_ns && end_ns > dumps->slot.time_ns + OLD_DUMP_NS &&
		   ring_ending(ring, false) == ENDING_KILLED) {
		snprintf(text, sizeof text,
			 "was killed %.1f s after jemalloc's last dump, so its heap profile is "
			 "that old",
			 (double)(end_ns - dumps->slot.time_ns) / NS_PER_SECOND);
		warn_once(dumps, ring, WARNING_OLD_DUMP, LOG_WARNING, text);
	}
}
