/*
 * Times one span. Its caller puts the span's ref among the tags of whatever runs in it, so that it
 * makes no difference here whether that is a thread, a coroutine or a fiber.
 *
 * Ordinary threads only, and `thread` is the caller. `tags` are as in tag_bytes.h, and take at most
 * RINGPROF_TAGS_MAX_BYTES. Nothing here allocates or changes errno, and only enlarging the table
 * can wait.
 */
#ifndef COLLECTOR_SPANS_SPAN_H
#define COLLECTOR_SPANS_SPAN_H

#include "collector/spans/keep.h"
#include "collector/spans/start_clock.h"
#include "collector/spans/table.h"
#include "collector/wall/backoff.h"

/*
 * Programs set a span's name before it begins or after, and the tag then lingers for the next span.
 * So a slot's flags say which names were set for this very span. It may take any other that is set
 * within it. If it began in another span, that name could as well be meant for the next one, and so
 * must come at once.
 */
#define SPAN_NAME_BIT(rank) (1U << (2 + (rank)))
#define SPAN_ALL_NAMES (SPAN_NAME_BIT(SPAN_BEST_NAME_RANK + 1) - SPAN_NAME_BIT(1))
#define SPAN_BEGAN_ALONE SPAN_NAME_BIT(SPAN_BEST_NAME_RANK + 1)

/* The rare parts of the inline functions below. */
__attribute__((cold)) size_t span_copy_some_tags(uint8_t *out, const uint8_t *tags, size_t size);
__attribute__((cold)) void span_keep_if_worthy(struct ended_span span,
					       const struct span_slot *slot);

/* A word at a time. Ids have often just been stored, and a load that spans two such stores has to
 * wait for them, which costs more than all else here but the clock. */
static inline __attribute__((always_inline)) void span_copy_words(uint8_t *to, const uint8_t *from,
								  size_t size)
{
#pragma GCC unroll 3
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, from + done, sizeof word);
		__asm__("" : "+r"(word)); /* or the compiler joins them again */
		memcpy(to + done, &word, sizeof word);
	}
}

static inline __attribute__((always_inline)) void span_set_tags(struct span_slot *slot,
								const uint8_t *tags, size_t size)
{
	if (size <= SPAN_SLOT_TAG_BYTES)
		tag_copy(slot->tags, tags, size);
	else
		size = span_copy_some_tags(slot->tags, tags, size);
	slot->tag_bytes = (uint16_t)size;
}

/* `ids` are as in TAG_SPAN, or NULL for a request. `naming` has the flags above. The result's start
 * is 0 when this process has no ring. */
static inline __attribute__((always_inline)) struct span_ref
span_begin(struct thread *thread, const uint8_t *ids, const uint8_t *tags, size_t tag_bytes,
	   unsigned naming)
{
	if (!recording_is_open())
		return (struct span_ref){0};
	backoff_rouse();

	uint8_t flags = ids ? 0 : SPAN_REQUEST;
	struct span_table_access access = span_table_enter(thread);
	uint32_t number = thread->spans.slot_hint;

	if (number == 0 || number >= access.slots.count ||
	    !span_table_take_slot(&access.slots.items[number], 0)) {
		struct span_table_access searched =
			access; /* so that `access` can stay in registers */

		number = span_table_search(&searched, kernel_coarse_time_ns());
		access = searched;
	}
	if (number) {
		struct span_slot *slot = &access.slots.items[number];

		atomic_store_explicit(&slot->cpu_ns, 0, memory_order_relaxed);
		atomic_store_explicit(&slot->has_sample, false, memory_order_relaxed);
		slot->left_ns = 0;
		slot->tid = thread->tid;
		slot->flags = (uint8_t)(flags | naming);
		if (ids)
			span_copy_words(slot->ids, ids, SPAN_IDS_BYTES);
		span_set_tags(slot, tags, tag_bytes);
	}

	uint64_t now_ns = start_clock_ns(&thread->spans.clock);
	if (number) {
		/* Release: the other fields. Partners: span_slots_find(), and the ring's readers.
		 * Dying before this store leaves a slot that they skip. */
		atomic_store_explicit(&access.slots.items[number].start_ns, now_ns,
				      memory_order_release);
	}
	span_table_leave(&access);

	/* The rest in one word, since a load of several small stores has to wait for them. */
	struct span_ref ref = {.start_ns = now_ns};
	uint32_t rest = (number ? number : (thread->tid & 0xff) << 16) | (uint32_t)flags << 24;

	memcpy((uint8_t *)&ref + offsetof(struct span_ref, slot), &rest, sizeof rest);
	return ref;
}

/* Any thread may end a span, and more than once: readers take the last end. `ids` are for a span
 * without a slot, and may be NULL. */
static inline __attribute__((always_inline)) void span_end(struct thread *thread,
							   struct span_ref ref, const uint8_t *ids,
							   const uint8_t *tags, size_t tag_bytes)
{
	if (!ref.start_ns || !recording_is_open())
		return;

	/* The coarse clock costs a quarter of the exact one, and lags it by a tick at most. */
	bool may_be_slow = kernel_coarse_time_ns() > ref.start_ns;
	struct span_table_access access = span_table_enter(thread);
	struct span_slot *slot = span_slots_find(access.slots, ref);

	if (may_be_slow || (slot && atomic_load_explicit(&slot->has_sample, memory_order_relaxed)))
		span_keep_if_worthy(
			(struct ended_span){
				.ref = ref, .ids = ids, .tags = tags, .tag_bytes = tag_bytes},
			slot);
	/* Release: the record before the slot is freed, so that a reader finds the span in one or
	 * the other. Partners: span_table_take_slot(), and the ring's readers. */
	if (slot)
		atomic_store_explicit(&slot->start_ns, 0, memory_order_release);
	span_table_leave(&access);
}

/* To be called when a tag that names spans has been set. The innermost span of `tags` takes them as
 * its own, if they name it better or it may take the name with this bit. Returns whether it did. */
bool span_rename_innermost(struct thread *thread, const uint8_t *tags, size_t tag_bytes,
			   unsigned name_bit);

/* While a span is left, its time stands still: if it is ended then, it ended when it was left.
 * These return false for a span without a slot. */
bool span_set_left(struct thread *thread, struct span_ref ref, bool is_left);
bool span_has_id(struct thread *thread, struct span_ref ref, const uint8_t id[TAG_SPAN_ID_BYTES]);

#endif
