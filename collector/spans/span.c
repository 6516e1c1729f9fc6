#include "collector/spans/span.h"

#include <sys/param.h>

/* A name that is set this soon after a span began is meant for it, and not for the next one. */
#define JUST_BEGUN_NS NS_PER_MS

/* Those that say which span it is come first. */
size_t span_copy_some_tags(uint8_t *out, const uint8_t *tags, size_t size)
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

/* The ring is shared memory, so its sizes are checked like any input. */
static size_t tag_bytes_of(const struct span_slot *slot)
{
	size_t size = *(const volatile uint16_t *)&slot->tag_bytes;

	return size <= SPAN_SLOT_TAG_BYTES ? size : 0;
}

void span_keep_if_worthy(struct ended_span span, const struct span_slot *slot)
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
		if (slot->left_ns) /* the tags in force are those of a later span */
			span.tag_bytes = 0;
	} else {
		span.ref.flags |= SPAN_CPU_UNKNOWN;
	}
	if (span.ref.flags & SPAN_REQUEST)
		span.ids = NULL;
	span_keep(&span);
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

static bool may_take_name(const struct span_slot *slot, struct span_ref ref, unsigned name_bit)
{
	return name_bit && !(slot->flags & name_bit) &&
	       (slot->flags & SPAN_BEGAN_ALONE ||
		kernel_wall_time_ns() - ref.start_ns < JUST_BEGUN_NS);
}

bool span_rename_innermost(struct thread *thread, const uint8_t *tags, size_t tag_bytes,
			   unsigned name_bit)
{
	struct span_ref innermost = {0};
	struct span_ref ref;
	struct tag_view tag;

	for (size_t offset = 0; tag_next(tags, tag_bytes, &offset, &tag);)
		if (span_ref_from_tag(&tag, &ref) && ref.start_ns >= innermost.start_ns)
			innermost = ref;
	if (!innermost.slot || innermost.flags & SPAN_BORROWED)
		return false;

	struct span_table_access access = span_table_enter(thread);
	struct span_slot *slot = span_slots_find(access.slots, innermost);
	bool takes_it = slot && (best_name_rank(tags, tag_bytes) >
					 best_name_rank(slot->tags, tag_bytes_of(slot)) ||
				 may_take_name(slot, innermost, name_bit));

	if (takes_it) {
		span_set_tags(slot, tags, tag_bytes);
		slot->flags |= name_bit;
	}
	span_table_leave(&access);
	return takes_it;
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
