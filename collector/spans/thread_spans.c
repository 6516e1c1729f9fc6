#include "collector/spans/thread_spans.h"

#define MAX_DEPTH 8

struct ids_tag {
	struct tag_header header;
	uint8_t ids[SPAN_IDS_BYTES];
};

#define IDS_TAG_HEADER ((struct tag_header){TAG_SPAN, 0, SPAN_IDS_BYTES})

/* A thread's spans while they are being changed. */
struct chain {
	struct thread *thread;
	const struct tag_set *tags; /* as they were before */
	const uint8_t *ids;         /* of the innermost span that is no request, or NULL */
	size_t other_bytes;         /* of the tags that are not about spans */
	size_t count;
	struct span_ref refs[MAX_DEPTH];
};

static bool is_about_spans(const struct tag_view *tag)
{
	return tag->header.kind == TAG_SPAN || tag->header.kind == TAG_SPAN_REF;
}

static void chain_load(struct chain *chain, struct thread *thread)
{
	const struct tag_set *tags = thread_tags_current(&thread->tags);
	struct tag_view tag;

	chain->thread = thread;
	chain->tags = tags;
	chain->ids = NULL;
	chain->other_bytes = chain->count = 0;
	for (size_t start = 0, end = 0; tag_next(tags->bytes, tags->size, &end, &tag); start = end)
		if (!is_about_spans(&tag))
			chain->other_bytes += end - start;
		else if (tag.header.kind == TAG_SPAN && tag.header.value_bytes == SPAN_IDS_BYTES)
			chain->ids = tag.value;
		else if (chain->count < MAX_DEPTH)
			chain->count += span_ref_from_tag(&tag, &chain->refs[chain->count]);
}

static inline __attribute__((always_inline)) void put(struct tag_set *set, const void *bytes,
						      size_t size)
{
	tag_copy(set->bytes + set->size, bytes, size);
	set->size += size;
}

static void chain_commit(const struct chain *chain)
{
	struct tag_set *draft = thread_tags_draft(&chain->thread->tags);
	const struct tag_set *tags = chain->tags;
	struct tag_view tag;

	draft->size = 0;
	for (size_t start = 0, end = 0; tag_next(tags->bytes, tags->size, &end, &tag); start = end)
		if (!is_about_spans(&tag))
			put(draft, tags->bytes + start, end - start);
	for (size_t i = 0; i < chain->count; i++)
		put(draft, &(struct span_ref_tag){SPAN_REF_TAG_HEADER, chain->refs[i]},
		    sizeof(struct span_ref_tag));
	if (chain->ids) {
		put(draft, &IDS_TAG_HEADER, sizeof(struct tag_header));
		put(draft, chain->ids, SPAN_IDS_BYTES);
	}
	thread_tags_commit(&chain->thread->tags);
	chain->thread->spans.has_some = chain->count || chain->ids;
	chain->thread->spans.only_bytes = 0;
}

static bool chain_fits(const struct chain *chain, size_t count, bool has_ids)
{
	return chain->other_bytes + count * sizeof(struct span_ref_tag) +
		       (has_ids ? sizeof(struct ids_tag) : 0) <=
	       RINGPROF_TAGS_MAX_BYTES;
}

/* The index of the innermost ref without these flags, or -1. */
static int innermost_without(const struct chain *chain, unsigned flags)
{
	int index = (int)chain->count - 1;

	while (index >= 0 && chain->refs[index].flags & flags)
		index--;
	return index;
}

/* Takes a span out of the chain, and ends it unless it is borrowed. */
static void chain_remove(struct chain *chain, size_t index)
{
	bool has_ids = (int)index == innermost_without(chain, SPAN_REQUEST);

	if (!(chain->refs[index].flags & SPAN_BORROWED))
		span_end(chain->thread, chain->refs[index], has_ids ? chain->ids : NULL,
			 chain->tags->bytes, chain->tags->size);
	if (has_ids)
		chain->ids = NULL;
	chain->count--;
	for (size_t i = index; i < chain->count; i++)
		chain->refs[i] = chain->refs[i + 1];
}

/* Removes those from `first` on that have none of these flags, innermost first. */
static void chain_remove_from(struct chain *chain, size_t first, unsigned spared_flags)
{
	for (size_t i = chain->count; i-- > first;)
		if (!(chain->refs[i].flags & spared_flags))
			chain_remove(chain, i);
}

static void note_begun(struct thread *thread, struct span_ref ref)
{
	if (!thread->spans.unsaved_since_ns)
		thread->spans.unsaved_since_ns = ref.start_ns;
	thread->spans.before_thread_end = thread_spans_end_unsaved;
	thread->spans.next_names = 0;
}

/* Where the tags have no room for its ref, a span still labels samples, but is not timed. */
static void chain_begin(struct chain *chain, const uint8_t *ids, unsigned alone)
{
	/* The outermost span is the one that users look for, so the second makes way. */
	if (chain->count == MAX_DEPTH)
		chain_remove(chain, 1);
	if (!chain_fits(chain, chain->count + 1, ids || chain->ids))
		return;

	struct span_ref ref = span_begin(chain->thread, ids, chain->tags->bytes, chain->tags->size,
					 chain->thread->spans.next_names | alone);
	if (!ref.start_ns)
		return;
	chain->refs[chain->count++] = ref;
	note_begun(chain->thread, ref);
}

/* Returns false if the chain has no span with these ids. */
static bool chain_return_to(struct chain *chain, const uint8_t *ids)
{
	for (size_t i = chain->count; i-- > 0;) {
		struct span_ref ref = chain->refs[i];

		if (ref.flags & SPAN_REQUEST || !span_has_id(chain->thread, ref, ids))
			continue;
		chain_remove_from(chain, i + 1, SPAN_REQUEST);
		if (!(ref.flags & SPAN_BORROWED))
			span_set_left(chain->thread, ref, false);
		return true;
	}
	return false;
}

static inline bool is_same_trace(const uint8_t *ids, const uint8_t *others)
{
	return memcmp(ids + TAG_SPAN_ID_BYTES, others + TAG_SPAN_ID_BYTES, TAG_TRACE_ID_BYTES) == 0;
}

static void chain_move_to(struct chain *chain, const uint8_t *ids)
{
	int last = innermost_without(chain, SPAN_REQUEST);

	if (last >= 0 && chain->ids && memcmp(chain->ids, ids, TAG_SPAN_ID_BYTES) == 0)
		return;
	if (chain_return_to(chain, ids)) {
		chain->thread->spans.next_names = 0;
		return;
	}
	if (!chain->ids || !is_same_trace(chain->ids, ids))
		chain_remove_from(chain, 0, SPAN_REQUEST);
	else if (last >= 0 && !(chain->refs[last].flags & SPAN_BORROWED) &&
		 !span_set_left(chain->thread, chain->refs[last], true))
		chain_remove(chain, (size_t)last);
	chain_begin(chain, ids, last < 0 ? SPAN_BEGAN_ALONE : 0);
}

static bool is_an_id(const uint8_t *ids)
{
	uint64_t id;

	memcpy(&id, ids, sizeof id);
	return id != 0;
}

static __attribute__((noinline)) int set_in_general(struct thread *thread, const uint8_t *ids)
{
	struct chain chain;

	chain_load(&chain, thread);
	if (ids && !chain_fits(&chain, chain.count, true))
		return last_error_set_fixed(-ENOSPC, "a set of tags holds 2048 bytes at most");
	if (ids && is_an_id(ids))
		chain_move_to(&chain, ids);
	else
		chain_remove_from(&chain, 0, SPAN_REQUEST);
	chain.ids = ids;
	chain_commit(&chain);
	return 0;
}

static __attribute__((noinline)) int begin_request_in_general(struct thread *thread)
{
	struct chain chain;

	chain_load(&chain, thread);
	if (!chain_fits(&chain, chain.count + 1, chain.ids))
		return last_error_set_fixed(-ENOSPC, "a set of tags holds 2048 bytes at most");
	chain_begin(&chain, NULL, SPAN_BEGAN_ALONE);
	chain_commit(&chain);
	return 0;
}

/*
 * The usual case is a thread with one span at a time, whose entries are the last of its tags. They
 * are then added and removed in place, with no copy of the other tags and no search.
 */
struct only_span {
	struct span_ref_tag ref_tag;
	struct ids_tag ids_tag; /* not for a request */
} __attribute__((packed, may_alias));

#define REQUEST_BYTES sizeof(struct span_ref_tag)

static inline struct tag_set *tags_in_place(struct thread *thread)
{
	return (struct tag_set *)thread_tags_current(&thread->tags);
}

/* It takes one store, so the thread's handler never sees half of the change. */
static inline void resize(struct tag_set *tags, size_t size)
{
	atomic_signal_fence(memory_order_seq_cst);
	*(volatile uint64_t *)&tags->size = size;
	atomic_signal_fence(memory_order_seq_cst);
}

/* These two return false, having done nothing, if this is not the usual case. */
static inline __attribute__((always_inline)) bool
begin_only(struct thread *thread, const uint8_t *span_id, const uint8_t *trace_id, unsigned alone)
{
	struct tag_set *tags = tags_in_place(thread);
	size_t size = tags->size;
	struct only_span *only = (struct only_span *)(tags->bytes + size);
	uint8_t *ids = span_id ? only->ids_tag.ids : NULL;

	if (thread->spans.has_some || size + sizeof *only > sizeof tags->bytes)
		return false;

	/* All this lies past the end of the tags until the resize. */
	only->ref_tag.header = SPAN_REF_TAG_HEADER;
	if (ids) {
		only->ids_tag.header = IDS_TAG_HEADER;
		span_copy_words(ids, span_id, TAG_SPAN_ID_BYTES);
		span_copy_words(ids + TAG_SPAN_ID_BYTES, trace_id, TAG_TRACE_ID_BYTES);
	}

	struct span_ref ref =
		span_begin(thread, ids, tags->bytes, size, thread->spans.next_names | alone);
	if (!ref.start_ns)
		return false;
	only->ref_tag.ref = ref;
	resize(tags, size + (ids ? sizeof *only : REQUEST_BYTES));
	note_begun(thread, ref);
	thread->spans.has_some = true;
	thread->spans.only = ref;
	thread->spans.only_bytes = ids ? sizeof *only : REQUEST_BYTES;
	return true;
}

static inline const struct only_span *find_only(struct thread *thread, size_t entry_bytes)
{
	if (thread->spans.only_bytes != entry_bytes)
		return NULL;

	const struct tag_set *tags = tags_in_place(thread);
	const struct only_span *only = (const void *)(tags->bytes + tags->size - entry_bytes);
	/* A tag that has been set since comes after it. */
	return only->ref_tag.ref.start_ns == thread->spans.only.start_ns ? only : NULL;
}

static inline __attribute__((always_inline)) bool end_only(struct thread *thread,
							   size_t entry_bytes)
{
	const struct only_span *only = find_only(thread, entry_bytes);
	struct tag_set *tags = tags_in_place(thread);
	size_t size = tags->size - entry_bytes;

	if (!only)
		return false;
	resize(tags, size);
	thread->spans.has_some = false;
	thread->spans.only_bytes = 0;
	thread->spans.unsaved_since_ns = 0;
	span_end(thread, thread->spans.only,
		 entry_bytes == REQUEST_BYTES ? NULL : only->ids_tag.ids, tags->bytes, size);
	return true;
}

int thread_spans_clear(struct thread *thread)
{
	thread->spans.next_names = 0;
	return end_only(thread, sizeof(struct only_span)) ? 0 : set_in_general(thread, NULL);
}

static __attribute__((noinline)) int
set_ids_in_general(struct thread *thread, const uint8_t *span_id, const uint8_t *trace_id)
{
	uint8_t ids[SPAN_IDS_BYTES];

	memcpy(ids, span_id, TAG_SPAN_ID_BYTES);
	memcpy(ids + TAG_SPAN_ID_BYTES, trace_id, TAG_TRACE_ID_BYTES);
	return set_in_general(thread, ids);
}

int thread_spans_set(struct thread *thread, const uint8_t *span_id, const uint8_t *trace_id)
{
	const struct only_span *last = find_only(thread, sizeof *last);
	unsigned alone = last ? 0 : SPAN_BEGAN_ALONE;

	if (last &&
	    memcmp(last->ids_tag.ids + TAG_SPAN_ID_BYTES, trace_id, TAG_TRACE_ID_BYTES) != 0 &&
	    memcmp(last->ids_tag.ids, span_id, TAG_SPAN_ID_BYTES) != 0)
		end_only(thread, sizeof *last);
	return is_an_id(span_id) && begin_only(thread, span_id, trace_id, alone)
		       ? 0
		       : set_ids_in_general(thread, span_id, trace_id);
}

int thread_spans_begin_request(struct thread *thread)
{
	return begin_only(thread, NULL, NULL, SPAN_BEGAN_ALONE) ? 0
								: begin_request_in_general(thread);
}

void thread_spans_end_request(struct thread *thread)
{
	struct chain chain;

	thread->spans.next_names = 0;
	if (end_only(thread, REQUEST_BYTES))
		return;
	chain_load(&chain, thread);
	for (size_t i = chain.count; i-- > 0;)
		if (chain.refs[i].flags == SPAN_REQUEST) {
			chain_remove(&chain, i);
			chain_commit(&chain);
			return;
		}
}

void thread_spans_end_all(struct thread *thread)
{
	struct chain chain;

	chain_load(&chain, thread);
	if (innermost_without(&chain, SPAN_BORROWED) < 0)
		return;
	chain_remove_from(&chain, 0, SPAN_BORROWED);
	chain_commit(&chain);
}

void thread_spans_end_unsaved(struct thread *thread)
{
	uint64_t since_ns = thread->spans.unsaved_since_ns;
	struct chain chain;
	size_t saved = 0;

	if (!since_ns)
		return;
	thread->spans.unsaved_since_ns = 0;
	chain_load(&chain, thread);
	while (saved < chain.count && chain.refs[saved].start_ns < since_ns)
		saved++;
	chain_remove_from(&chain, saved, 0);

	/* Whoever restores the copy is back in the span that the others had taken the place of. */
	int last = innermost_without(&chain, SPAN_REQUEST);
	if (last >= 0 && !(chain.refs[last].flags & SPAN_BORROWED))
		span_set_left(thread, chain.refs[last], false);
}

void thread_spans_borrow(struct tag_set *copy)
{
	struct span_ref ref;
	struct tag_view tag;

	for (size_t offset = 0; tag_next(copy->bytes, copy->size, &offset, &tag);)
		if (span_ref_from_tag(&tag, &ref))
			copy->bytes[offset - sizeof ref + offsetof(struct span_ref, flags)] |=
				SPAN_BORROWED;
}
