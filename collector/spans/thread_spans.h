/*
 * The spans among a thread's own tags, outermost first. They are all in the tags, so they move with
 * ringprof_tags_save() and ringprof_tags_restore().
 *
 * ringprof_span_set() does not say whether a new span is inside the last one or follows it. Within
 * one trace the last span is therefore only left. If the thread comes back to it, it goes on;
 * otherwise it ended when it was left.
 *
 * Ordinary threads only, and `thread` is the caller.
 */
#ifndef COLLECTOR_SPANS_THREAD_SPANS_H
#define COLLECTOR_SPANS_THREAD_SPANS_H

#include "collector/spans/span.h"

/* These two are ringprof_span_set(). */
int thread_spans_set(struct thread *thread, const uint8_t *span_id, const uint8_t *trace_id);
int thread_spans_clear(struct thread *thread);
int thread_spans_begin_request(struct thread *thread);
/* Ends the innermost request that is not borrowed. */
void thread_spans_end_request(struct thread *thread);
/* Ends all the spans that are not borrowed. */
void thread_spans_end_all(struct thread *thread);

/* A tag has been set whose key names spans, with this rank. */
static inline void thread_spans_note_name(struct thread *thread, unsigned rank)
{
	const struct tag_set *tags = thread_tags_current(&thread->tags);

	if (!thread->spans.has_some ||
	    !span_rename_innermost(thread, tags->bytes, tags->size, SPAN_NAME_BIT(rank)))
		thread->spans.next_names |= SPAN_NAME_BIT(rank);
}

/* The tags have been copied, so their spans may go on elsewhere. */
static inline void thread_spans_note_saved(struct thread *thread)
{
	thread->spans.unsaved_since_ns = 0;
}

/* Other tags have taken their place. */
static inline void thread_spans_note_restored(struct thread *thread)
{
	thread->spans.has_some = thread_tags_current(&thread->tags)->size > 0;
	thread->spans.only_bytes = 0;
	thread->spans.next_names = 0;
}

/* The tags are about to go. Ends the spans that no copy has, since nobody could end them later. */
void thread_spans_end_unsaved(struct thread *thread);

/* Marks the spans in a copy of some thread's tags as borrowed. */
void thread_spans_borrow(struct tag_set *copy);

#endif
