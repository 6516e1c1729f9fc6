/*
 * Times one span. Its caller puts the span's ref among the tags of whatever runs in it, so that it
 * makes no difference here whether that is a thread, a coroutine or a fiber.
 *
 * Ordinary threads only, and `thread` is the caller. `tags` are as in tag_bytes.h, and take at most
 * RINGPROF_TAGS_MAX_BYTES. Nothing here waits, allocates or changes errno.
 */
#ifndef COLLECTOR_SPANS_SPAN_H
#define COLLECTOR_SPANS_SPAN_H

#include "collector/sampling/thread.h"
#include "shm/ring/span_layout.h"

/* `ids` is NULL for a request. The result's start is 0 when this process has no ring. */
struct span_ref span_begin(struct thread *thread, const uint8_t ids[SPAN_IDS_BYTES],
			   const uint8_t *tags, size_t tag_bytes);
/* Any thread may end a span, and more than once: readers take the last end. `ids` are for a span
 * without a slot, and may be NULL. */
void span_end(struct thread *thread, struct span_ref ref, const uint8_t ids[SPAN_IDS_BYTES],
	      const uint8_t *tags, size_t tag_bytes);

/* To be called when a tag that names spans has been set. The innermost span of `tags` takes them as
 * its own, if they name it better or it has only just begun. */
void span_rename_innermost(struct thread *thread, const uint8_t *tags, size_t tag_bytes);

/* While a span is left, its time stands still: if it is ended then, it ended when it was left.
 * These return false for a span without a slot. */
bool span_set_left(struct thread *thread, struct span_ref ref, bool is_left);
bool span_has_id(struct thread *thread, struct span_ref ref, const uint8_t id[TAG_SPAN_ID_BYTES]);

#endif
