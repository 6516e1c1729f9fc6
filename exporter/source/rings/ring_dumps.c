#include "exporter/source/rings/ring_dumps.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/source/rings/ring_source.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

#define ABSENT_PATIENCE_NS (5 * NS_PER_SECOND)
#define OLD_DUMP_NS (100 * NS_PER_MS)

/* After those of enum jemalloc_state. */
enum remark {
	REMARK_NO_TOTALS = JEMALLOC_DUMP_FAILED + 1,
	REMARK_INCOMPLETE,
	REMARK_UNREADABLE,
	REMARK_NO_DUMP,
	REMARK_OLD_DUMP,
};

static bool is_first(struct dump_remarks *remarks, unsigned remark)
{
	bool was_made = remarks->made >> remark & 1;

	remarks->made |= 1U << remark;
	return !was_made;
}

static void remark_once(struct host *host, unsigned remark, enum log_level level, const char *text)
{
	if (!host->commons->is_copy && is_first(&host->commons->dump_remarks, remark))
		log_message(level, "%s (pid %u) %s", host->identity->app, host->identity->pid,
			    text);
}

void dump_remarks_finish(struct dump_remarks *remarks)
{
	if (remarks->absent_since_ns && is_first(remarks, JEMALLOC_ABSENT))
		log_message(LOG_ERROR, "%s has no heap profile, as %s", remarks->absent_from,
			    jemalloc_problem_text(JEMALLOC_ABSENT));
}

static void remark_on_state(struct host *host, uint32_t state)
{
	struct dump_remarks *remarks = &host->commons->dump_remarks;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	char text[256];

	if (state != JEMALLOC_ABSENT) {
		remarks->made |= 1U << JEMALLOC_ABSENT; /* so those without are only wrappers */
	} else if (!remarks->absent_since_ns) {
		remarks->absent_since_ns = now_ns;
		snprintf(remarks->absent_from, sizeof remarks->absent_from, "%s (pid %u)",
			 host->identity->app, host->identity->pid);
	} else if (now_ns - remarks->absent_since_ns > ABSENT_PATIENCE_NS) {
		dump_remarks_finish(remarks);
	}
	if (state != JEMALLOC_ABSENT && jemalloc_problem_text(state)) {
		snprintf(text, sizeof text, "has no%s heap profile, as %s",
			 host->dump.slot.time_ns ? " newer" : "", jemalloc_problem_text(state));
		remark_once(host, state, LOG_ERROR, text);
	}
}

/* Rounding can take a stack's estimate back a little, so the highest so far is what is kept. With
 * `has_gaps`, a stack that was not there before may have been booked all the same. */
static struct dump_amount take_growth(const struct dump_stacks *before, bool has_gaps,
				      const void *frames, size_t size,
				      struct dump_amount *allocated)
{
	struct dump_amount booked = has_gaps ? *allocated : (struct dump_amount){0};
	uint32_t id;

	if (interner_find(&before->frames, frames, size, &id))
		booked = before->entries[id].counts.allocated;

	struct dump_amount growth = dump_amount_less(*allocated, booked);
	*allocated = booked;
	dump_amount_add(allocated, growth);
	return growth;
}

static void book_growth(struct host *host, struct window *window, struct dump_stacks *stacks)
{
	struct dump_stacks *before = &host->dump.stacks;
	struct dump_amount *booked = &host->progress->totals.dumped;
	uint32_t count = stacks->frames.count;
	struct heap_growth *list = memory_zeroed(count + 1, sizeof *list);

	/* The host has called prof.reset. */
	if (stacks->total.allocated.bytes < before->total.allocated.bytes / 8 * 7) {
		dump_stacks_fini(before);
		*booked = (struct dump_amount){0};
	}

	/* The last dump was cut short, or only an earlier exporter saw it. */
	bool has_gaps = booked->bytes && !before->is_whole;
	for (uint32_t id = 0; id < count; id++) {
		struct dump_entry *entry = &stacks->entries[id];
		size_t size;
		const uint64_t *frames = interner_key(&stacks->frames, id, &size);
		struct dump_amount growth =
			take_growth(before, has_gaps, frames, size, &entry->counts.allocated);

		list[id] = (struct heap_growth){frames, size / sizeof *frames, entry->is_truncated,
						dump_amount_values(growth)};
		dump_amount_add(booked, growth);
	}
	if (has_gaps || !stacks->is_whole) {
		struct dump_amount lost = dump_amount_less(stacks->total.allocated, *booked);

		list[count].allocated = dump_amount_values(lost);
		dump_amount_add(booked, lost);
	}
	host_book_growth(host, window, list, count + 1);
	free(list);
}

void host_dump_poll(struct host *host, struct window *window, const struct memory_copy *copy)
{
	struct host_dump *dump = &host->dump;
	struct dump_stacks stacks = {0};
	struct dump_slot slot;
	void *bytes;

	if (copy->section.jemalloc == JEMALLOC_UNWANTED || !host_records(host, PROFILE_INUSE))
		return;
	dump->is_wanted = true;
	dump->is_profiling = copy->section.jemalloc == JEMALLOC_PROFILING;
	remark_on_state(host, copy->section.jemalloc);
	if (memory_copy_dump(host->fd, copy, dump->slot.serial, &slot, &bytes) < 0)
		return;

	int result = dump_stacks_read(&stacks, &slot, bytes, host->identity->max_depth);
	free(bytes);
	if (result < 0) {
		remark_once(host, REMARK_UNREADABLE, LOG_ERROR,
			    "has a jemalloc whose dumps are not in the heap_v2 format");
		dump->slot.serial = slot.serial;
		dump_stacks_fini(&stacks);
		return;
	}
	if (!stacks.is_whole)
		remark_once(host, REMARK_INCOMPLETE, LOG_WARNING,
			    "has a jemalloc dump that is damaged, or too large for its ring; the "
			    "rest shows as [lost]. A larger heap-interval makes it smaller");
	if (!(slot.flags & DUMP_ACCUMULATES))
		remark_once(host, REMARK_NO_TOTALS, LOG_WARNING,
			    "gives only inuse_space and inuse_objects; for alloc_space and "
			    "alloc_objects, add prof_accum:true to MALLOC_CONF");
	/* Totals since the start are no part of a ring's last seconds, and would count again beside
	 * a capture of the same time. */
	else if (!host->commons->is_copy)
		book_growth(host, window, &stacks);
	dump->slot = slot;
	dump_stacks_fini(&dump->stacks);
	dump->stacks = stacks;
}

bool host_dump_gives_allocations(const struct host *host)
{
	return host->dump.slot.flags & DUMP_ACCUMULATES && !host->commons->is_copy;
}

void host_dump_remark_on_end(struct host *host)
{
	const struct host_dump *dump = &host->dump;
	uint64_t end_ns = host->tap_clock.alive_ns;
	char text[128];

	if (dump->is_profiling && !dump->slot.serial) {
		remark_once(host, REMARK_NO_DUMP, LOG_WARNING,
			    "ended before jemalloc's first dump, so its heap is unknown, and is "
			    "left out");
	} else if (dump->slot.time_ns && end_ns > dump->slot.time_ns + OLD_DUMP_NS &&
		   host_ending(host, false) == ENDING_KILLED) {
		snprintf(text, sizeof text,
			 "was killed %.1f s after jemalloc's last dump, so its heap profile is "
			 "that old",
			 (double)(end_ns - dump->slot.time_ns) / NS_PER_SECOND);
		remark_once(host, REMARK_OLD_DUMP, LOG_WARNING, text);
	}
}

void host_dump_fini(struct host_dump *dump)
{
	dump_stacks_fini(&dump->stacks);
}
