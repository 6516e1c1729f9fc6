#include "collector/spans/table.h"
#include "collector/base/lock.h"
#include "collector/sampling/registry.h"

#define FIRST_SLOTS 16
#define PROBES 16
/* In a full table, a span this old gives up its slot. Most likely its program will never end it. */
#define ABANDONED_NS (600 * NS_PER_SECOND)
/* A thread is in the table for nanoseconds, unless it is starved or stopped by a debugger. */
#define CLOSE_WAIT_NS NS_PER_SECOND
#define CLOSE_POLL_NS NS_PER_MS

/* False without a ring, and when the table is at its limit or has met a full file system. */
static _Atomic bool can_grow;

/* Under the lock, so that spans that begin together all wait for their slots. */
static int grow_from(void *seen_count)
{
	struct segment_writer *writer = &recording.writer;
	uint32_t count = atomic_load(&recording.span_slot_count);

	if (!atomic_load(&can_grow) || !recording_is_open() || count != *(uint32_t *)seen_count)
		return 0;

	uint32_t wanted = count ? 2 * count : FIRST_SLOTS;
	size_t size = (wanted - count) * sizeof(struct span_slot);
	struct span_slot *slots = writer->spans ? writer->spans->slots : NULL;
	bool has_room = slots && writer_reserve(writer, (uint8_t *)&slots[count], size) == 0;

	atomic_store(&can_grow, has_room && wanted < SPAN_TABLE_SLOTS);
	if (!has_room)
		return 0;
	/* Now, since only one thread can add lanes, and the first spans may end together. */
	writer_grow(writer, RECORD_LONG_SPAN, WRITER_FIRST_SPAN_LANES);
	writer_grow(writer, RECORD_SHORT_SPAN, WRITER_FIRST_SPAN_LANES);
	memset(&slots[count], 0, size);
	atomic_store(&slots[0].start_ns, wanted);
	atomic_store(&recording.span_slots, slots);
	atomic_store(&recording.span_slot_count, wanted);
	return 0;
}

static uint32_t probe(const struct span_table_access *access, uint32_t first, uint64_t now_ns)
{
	struct span_slots slots = access->slots;

	for (uint32_t i = 0; i < PROBES && slots.count; i++) {
		uint32_t number = (first + i) % slots.count;
		uint64_t start_ns =
			atomic_load_explicit(&slots.items[number].start_ns, memory_order_relaxed);
		bool is_abandoned = slots.count == SPAN_TABLE_SLOTS && start_ns > SPAN_SLOT_BUSY &&
				    start_ns + ABANDONED_NS < now_ns;

		if (number && (!start_ns || is_abandoned) &&
		    span_table_take_slot(&slots.items[number], start_ns))
			return number;
	}
	return 0;
}

uint32_t span_table_search(struct span_table_access *access, uint64_t now_ns)
{
	struct thread *thread = access->thread;
	uint32_t number = probe(access, thread->spans.slot_hint + 1U, now_ns);

	/* Slots fill up in runs, so a jump finds the free ones that the next few are not. */
	for (uint32_t jump = 1; !number && jump <= 4; jump++)
		number = probe(access, (uint32_t)(now_ns * jump * 2654435761U >> 16), now_ns);
	/* Other threads may take all the new slots first. */
	for (uint32_t seen = UINT32_MAX; !number && seen != access->slots.count;) {
		seen = access->slots.count;
		span_table_leave(access);
		if (atomic_load(&can_grow) && process_is_ours())
			lock_run(grow_from, &seen);
		*access = span_table_enter(thread);
		number = probe(access, seen, now_ns);
	}
	thread->spans.slot_hint = (uint16_t)number;
	return number;
}

static bool is_in_table(const struct thread *thread)
{
	return atomic_load(&thread->spans.is_in_table);
}

void span_table_close(void)
{
	bool is_idle = false;

	atomic_store(&can_grow, false);
	if (!atomic_load(&recording.span_slots))
		return;
	atomic_store(&recording.span_slots, NULL);
	/* The first sleep stands in for the fence that span_table_enter() leaves out: a store does
	 * not stay in a processor's buffer for a millisecond. */
	for (uint64_t waited_ns = 0; !is_idle && waited_ns < CLOSE_WAIT_NS;
	     waited_ns += CLOSE_POLL_NS) {
		kernel_sleep_ns(CLOSE_POLL_NS);
		is_idle = !registry_has(is_in_table);
	}
	if (!is_idle)
		recording.writer.pieces[PIECE_SECOND_NAMES] = NULL; /* so it stays mapped */
}

void span_table_open(void)
{
	atomic_store(&can_grow, true);
}
