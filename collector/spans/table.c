#include "collector/spans/table.h"
#include "collector/sampling/registry.h"

#define FIRST_SLOTS 16
#define PROBES 16
/* In a full table, a span this old gives up its slot. Most likely its program will never end it. */
#define ABANDONED_NS (600 * NS_PER_SECOND)
/* A thread is in the table for nanoseconds, unless it is starved or stopped by a debugger. */
#define CLOSE_WAIT_NS NS_PER_SECOND
#define CLOSE_POLL_NS NS_PER_MS

/* Held while the table grows. It stays set while the table can't grow, as without a ring. */
static _Atomic bool is_growing = true;

/* Returns false if the table is no larger than before. */
static bool grow(void)
{
	struct segment_writer *writer = &recording.writer;

	if (atomic_load(&is_growing) || !recording_enter())
		return false;
	if (atomic_exchange(&is_growing, true)) {
		recording_leave();
		return false;
	}

	uint64_t mask = kernel_block_signals();
	uint32_t count = atomic_load(&recording.span_slot_count);
	uint32_t wanted = count ? 2 * count : FIRST_SLOTS;
	size_t size = (wanted - count) * sizeof(struct span_slot);
	struct span_slot *slots = writer->spans ? writer->spans->slots : NULL;
	bool has_grown = slots && writer_reserve(writer, (uint8_t *)&slots[count], size) == 0;

	if (has_grown) {
		memset(&slots[count], 0, size);
		atomic_store(&slots[0].start_ns, wanted);
		atomic_store(&recording.span_slots, slots);
		atomic_store(&recording.span_slot_count, wanted);
		atomic_store(&is_growing, wanted == SPAN_TABLE_SLOTS);
		/* Now, since only one thread can add lanes, and the first spans may end together.
		 */
		writer_grow(writer, RECORD_LONG_SPAN, WRITER_FIRST_SPAN_LANES);
		writer_grow(writer, RECORD_SHORT_SPAN, WRITER_FIRST_SPAN_LANES);
	}
	kernel_change_mask(SIG_SETMASK, mask);
	recording_leave();
	return has_grown;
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
	if (!number) {
		uint32_t first_new = access->slots.count;

		span_table_leave(access);
		grow();
		*access = span_table_enter(thread);
		number = probe(access, first_new, now_ns);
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

	/* Wait out a thread that is making the table, and let no other begin to. */
	for (uint64_t waited_ns = 0; atomic_exchange(&is_growing, true) &&
				     atomic_load(&recording.users) && waited_ns < CLOSE_WAIT_NS;
	     waited_ns += CLOSE_POLL_NS)
		kernel_sleep_ns(CLOSE_POLL_NS);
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
	atomic_store(&is_growing, false);
}
