/* Works with the refs to spans among a sample's tags. Safe in a handler. */
#ifndef COLLECTOR_TAGS_SPAN_REFS_H
#define COLLECTOR_TAGS_SPAN_REFS_H

#include "shm/ring/span_layout.h"

/* The usable part of the ring's table of open spans. */
struct span_slots {
	struct span_slot *items;
	uint32_t count;
};

/* NULL when the span has no slot, or has ended. */
static inline struct span_slot *span_slots_find(struct span_slots slots, struct span_ref ref)
{
	if (ref.slot == 0 || ref.slot >= slots.count)
		return NULL;
	/* Acquire: the slot's other fields. Partner: span_begin(). */
	return atomic_load_explicit(&slots.items[ref.slot].start_ns, memory_order_acquire) ==
			       ref.start_ns
		       ? &slots.items[ref.slot]
		       : NULL;
}

/* `cpu_ns` is 0 for a sample of another type. */
static inline void span_slots_add_sample(struct span_slots slots, const uint8_t *tags, size_t size,
					 uint64_t cpu_ns)
{
	struct tag_view tag;
	struct span_ref ref;

	for (size_t offset = 0; slots.count && tag_next(tags, size, &offset, &tag);) {
		struct span_slot *slot =
			span_ref_from_tag(&tag, &ref) ? span_slots_find(slots, ref) : NULL;

		if (!slot)
			continue;
		/* Relaxed: totals that order nothing. */
		atomic_store_explicit(&slot->has_sample, true, memory_order_relaxed);
		atomic_fetch_add_explicit(&slot->cpu_ns, cpu_ns, memory_order_relaxed);
	}
}

/* Returns the size of the tags that are left. */
static inline size_t span_refs_remove(uint8_t *tags, size_t size)
{
	struct tag_view tag;
	size_t kept = 0;

	for (size_t start = 0, end = 0; tag_next(tags, size, &end, &tag); start = end) {
		if (tag.header.kind == TAG_SPAN_REF)
			continue;
		if (kept != start)
			memmove(tags + kept, tags + start, end - start);
		kept += end - start;
	}
	return kept;
}

#endif
