#include "collector/spans/span.h"
#include "collector/spans/keep.h"
#include "collector/spans/table.h"

#include <sys/param.h>

/* A name that is set this soon after a span began is meant for it, and not for the next one. */
#define JUST_BEGUN_NS NS_PER_MS

/* For tags that don't all fit in a slot. Those that say which span it is come first. */
static __attribute__((noinline)) size_t copy_some_tags(uint8_t *out, const uint8_t *tags,
						       size_t size)
{
	struct tag_view tag;
	size_t used = 0;

	for (int wants_rest = 0; wants_rest < 2; wants_rest++)
		for (size_t start = 0, end = 0; tag_next(tags, size, &end, &tag); start = end) {
			bool is_rest = tag.header.kind == TAG_TEXT &&
				       !span_name_rank(tag.key, tag.header.key_bytes);

			if (is_rest != wants_rest || used + end - start > SPAN_SLOT_TAG_BYTES)
				continue;
			memcpy(out + used, tags + start, end - start);
			used += end - start;
		}
	return used;
}

static inline __attribute__((always_inline)) void set_tags(struct span_slot *slot,
							   const uint8_t *tags, size_t size)
{
	if (size <= SPAN_SLOT_TAG_BYTES)
		tag_copy(slot->tags, tags, size);
	else
		size = copy_some_tags(slot->tags, tags, size);
	slot->tag_bytes = (uint16_t)size;
}

/* The ring is shared memory, so its sizes are checked like any input. */
static size_t tag_bytes_of(const struct span_slot *slot)
{
	size_t size = *(const volatile uint16_t *)&slot->tag_bytes;

	return size <= SPAN_SLOT_TAG_BYTES ? size : 0;
}

struct span_ref span_begin(struct thread *thread, const uint8_t ids[SPAN_IDS_BYTES],
			   const uint8_t *tags, size_t tag_bytes)
{
	if (!recording_is_open())
		return (struct span_ref){0};

	uint64_t now_ns = kernel_wall_time_ns();
	uint8_t flags = ids ? 0 : SPAN_REQUEST;
	struct span_table_access access = span_table_enter(thread);
	uint32_t number = thread->spans.slot_hint;

	if (number == 0 || number >= access.slots.count ||
	    !span_table_take_slot(&access.slots.items[number], 0))
		number = span_table_search(&access, now_ns);
	if (number) {
		struct span_slot *slot = &access.slots.items[number];

		atomic_store_explicit(&slot->cpu_ns, 0, memory_order_relaxed);
		atomic_store_explicit(&slot->has_sample, false, memory_order_relaxed);
		slot->left_ns = 0;
		slot->tid = thread->tid;
		slot->flags = flags;
		if (ids)
			memcpy(slot->ids, ids, SPAN_IDS_BYTES);
		set_tags(slot, tags, tag_bytes);
		/* Release: the other fields. Partners: span_slots_find(), and the ring's readers.
		 * Dying before this store leaves a slot that they skip. */
		atomic_store_explicit(&slot->start_ns, now_ns, memory_order_release);
	}
	span_table_leave(&access);
	return (struct span_ref){now_ns, (uint16_t)number, number ? 0 : (uint8_t)thread->tid,
				 flags};
}

static __attribute__((noinline)) void keep_if_worthy(struct ended_span span,
						     const struct span_slot *slot)
{
	span.end_ns = slot && slot->left_ns ? slot->left_ns : kernel_wall_time_ns();
	if (span.end_ns < span.ref.start_ns ||
	    (span.end_ns - span.ref.start_ns < SPAN_SLOW_NS && !(slot && slot->has_sample)))
		return;
	span.ref.flags &= SPAN_REQUEST;
	if (slot) {
		span.cpu_ns = slot->left_ns ? slot->left_cpu_ns : slot->cpu_ns;
		span.ids = slot->ids;
		span.slot_tags = slot->tags;
		span.slot_tag_bytes = tag_bytes_of(slot);
	} else {
		span.ref.flags |= SPAN_CPU_UNKNOWN;
	}
	if (span.ref.flags & SPAN_REQUEST)
		span.ids = NULL;
	span_keep(&span);
}

void span_end(struct thread *thread, struct span_ref ref, const uint8_t ids[SPAN_IDS_BYTES],
	      const uint8_t *tags, size_t tag_bytes)
{
	if (!ref.start_ns || !recording_is_open())
		return;

	struct span_table_access access = span_table_enter(thread);
	struct span_slot *slot = span_slots_find(access.slots, ref);

	/* The coarse clock costs a quarter of the exact one, and lags it by a tick at most. */
	if ((slot && atomic_load_explicit(&slot->has_sample, memory_order_relaxed)) ||
	    kernel_coarse_time_ns() > ref.start_ns)
		keep_if_worthy(
			(struct ended_span){
				.ref = ref, .ids = ids, .tags = tags, .tag_bytes = tag_bytes},
			slot);
	/* Release: the record before the slot is freed, so that a reader finds the span in one or
	 * the other. Partners: span_table_take_slot(), and the ring's readers. */
	if (slot)
		atomic_store_explicit(&slot->start_ns, 0, memory_order_release);
	span_table_leave(&access);
}

static unsigned best_name_rank(const uint8_t *tags, size_t size)
{
	struct tag_view tag;
	unsigned best = 0;

	for (size_t offset = 0; tag_next(tags, size, &offset, &tag);)
		if (tag.header.kind == TAG_TEXT && tag.header.value_bytes)
			best = MAX(best, span_name_rank(tag.key, tag.header.key_bytes));
	return best;
}

/* A program that sets each span's route after its ids begins it with the last one's route. */
static bool has_just_begun(const struct span_slot *slot, struct span_ref ref)
{
	return !ref.flags && !slot->has_sample &&
	       kernel_wall_time_ns() - ref.start_ns < JUST_BEGUN_NS;
}

void span_rename_innermost(struct thread *thread, const uint8_t *tags, size_t tag_bytes)
{
	struct span_ref innermost = {0};
	struct span_ref ref;
	struct tag_view tag;

	for (size_t offset = 0; tag_next(tags, tag_bytes, &offset, &tag);)
		if (span_ref_from_tag(&tag, &ref) && ref.start_ns >= innermost.start_ns)
			innermost = ref;
	if (!innermost.slot)
		return;

	struct span_table_access access = span_table_enter(thread);
	struct span_slot *slot = span_slots_find(access.slots, innermost);

	if (slot && !(innermost.flags & SPAN_BORROWED) &&
	    (best_name_rank(tags, tag_bytes) > best_name_rank(slot->tags, tag_bytes_of(slot)) ||
	     has_just_begun(slot, innermost)))
		set_tags(slot, tags, tag_bytes);
	span_table_leave(&access);
}

bool span_set_left(struct thread *thread, struct span_ref ref, bool is_left)
{
	struct span_table_access access = span_table_enter(thread);
	struct span_slot *slot = span_slots_find(access.slots, ref);

	if (slot) {
		slot->left_cpu_ns = atomic_load_explicit(&slot->cpu_ns, memory_order_relaxed);
		slot->left_ns = is_left ? kernel_wall_time_ns() : 0;
	}
	span_table_leave(&access);
	return slot != NULL;
}

bool span_has_id(struct thread *thread, struct span_ref ref, const uint8_t id[TAG_SPAN_ID_BYTES])
{
	struct span_table_access access = span_table_enter(thread);
	const struct span_slot *slot = span_slots_find(access.slots, ref);
	bool is_same = slot && memcmp(slot->ids, id, TAG_SPAN_ID_BYTES) == 0;

	span_table_leave(&access);
	return is_same;
}
