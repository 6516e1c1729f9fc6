#include "exporter/source/files/span_index.h"
#include "exporter/capture/span_decoder.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <sys/param.h>

#define MAX_INDEX_BYTES ((size_t)1 << 30)
#define OPEN_SLACK_NS (2 * NS_PER_SECOND)

struct builder {
	struct span_index *index;
	const struct replay_filter *filter;
	const struct sample_gaps *gaps;
	uint64_t number;
	bool is_full;
};

void span_index_fini(struct span_index *index)
{
	free(index->items);
	free(index->earlier.items);
	interner_fini(&index->routes);
	*index = (struct span_index){0};
}

size_t span_index_read(const struct replay_inputs *inputs,
		       void (*take)(void *context, const struct event *event), void *context)
{
	size_t malformed = 0;

	for (size_t i = 0; i < inputs->count; i++) {
		struct chunk_reader reader = replay_input_reader(&inputs->items[i]);
		struct cursor payload;

		while (inputs->items[i].has_spans && chunk_reader_next(&reader) > 0)
			if (reader.header.kind == CHUNK_SPANS)
				malformed += chunk_reader_unpack(&reader, &payload) < 0 ||
					     !span_decode(&reader.header, payload, take, context);
		chunk_reader_fini(&reader);
	}
	return malformed;
}

static void add(void *context, const struct event *event)
{
	struct builder *builder = context;
	struct span_index *index = builder->index;
	struct span_key earlier[SPAN_MAX_EARLIER];
	struct span_names names;

	builder->number++;
	builder->is_full |= index->count * sizeof *index->items +
				    index->earlier.count * sizeof *earlier +
				    index->routes.memory_bytes >
			    MAX_INDEX_BYTES;
	if (event->kind != EVENT_SPAN || builder->is_full)
		return;

	size_t earlier_count = span_get_earlier(event, earlier);

	span_get_names(event, &names);
	*array_append(index) = (struct indexed_span){
		.key = span_key_of(event->span.ref),
		.since_ns = event->since_ns,
		.time_ns = event->time_ns,
		.number = builder->number,
		.route = interner_add_text(&index->routes, names.route),
		.count = (uint32_t)MIN(event->size.records, UINT32_MAX),
		.first_earlier = (uint32_t)index->earlier.count,
		.earlier_count = (uint8_t)earlier_count,
		.is_open = event->span.ref.flags & SPAN_OPEN,
		.lacks_samples = sample_gaps_touch(builder->gaps, event),
		.has_wanted_id = filter_lists_span_id(builder->filter, names.id) ||
				 filter_lists_span_id(builder->filter, names.trace_id),
	};
	for (size_t i = 0; i < earlier_count; i++)
		*array_append(&index->earlier) = earlier[i];
}

/* An open copy is dated a moment after it was read, by when the span may have ended. So a copy that
 * has an end gets a lead. */
static uint64_t rank_ns(const struct indexed_span *span)
{
	return span->time_ns + (span->is_open ? 0 : OPEN_SLACK_NS);
}

/* Of the copies of one span, the best comes first. */
static int compare_copies(const void *left, const void *right)
{
	const struct indexed_span *a = left, *b = right;
	int order = span_key_compare(a->key, b->key);

	if (order)
		return order;
	if (rank_ns(a) != rank_ns(b))
		return rank_ns(a) > rank_ns(b) ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

static int compare_with_key(const void *key, const void *span)
{
	return span_key_compare(*(const struct span_key *)key,
				((const struct indexed_span *)span)->key);
}

const struct indexed_span *span_index_find(const struct span_index *index, struct span_key key)
{
	if (index->count == 0)
		return NULL;
	return bsearch(&key, index->items, index->count, sizeof *index->items, compare_with_key);
}

/* A ref can outlive its span in the tags of what came next, so the times have to agree too. */
static const struct indexed_span *find_outer(const struct span_index *index,
					     const struct indexed_span *span)
{
	for (size_t i = 0; i < span->earlier_count; i++) {
		const struct indexed_span *outer =
			span_index_find(index, index->earlier.items[span->first_earlier + i]);

		if (outer && (outer->is_open || outer->time_ns >= span->time_ns))
			return outer;
	}
	return NULL;
}

/* The spans that began earlier must have been decided. */
static void select_span(const struct span_index *index, const struct replay_filter *filter,
			struct indexed_span *span)
{
	const struct indexed_span *outer = find_outer(index, span);

	span->is_nested = outer != NULL;
	span->is_part = outer && outer->route == span->route;
	span->lacks_samples |= span->is_part && outer->lacks_samples;
	span->has_wanted_id |= outer && outer->has_wanted_id;
	span->is_selected =
		(span->has_wanted_id || !filter->span_ids.count) &&
		filter_admits_span(filter, interner_key(&index->routes, span->route, NULL),
				   span->time_ns - span->since_ns, span->is_open);
	/* The quick parts of a slow request are not quick requests. */
	if (filter->faster_ns && span->is_part && !outer->is_selected)
		span->is_selected = false;
}

int span_index_build(struct span_index *index, const struct replay_inputs *inputs,
		     const struct replay_filter *filter, const struct sample_gaps *gaps)
{
	struct builder builder = {index, filter, gaps, 0, false};
	size_t kept = 0;

	index->malformed_chunks = span_index_read(inputs, add, &builder);
	if (builder.is_full)
		return -EFBIG;
	if (index->count)
		qsort(index->items, index->count, sizeof *index->items, compare_copies);
	for (size_t i = 0; i < index->count; i++)
		if (kept == 0 || span_key_compare(index->items[kept - 1].key, index->items[i].key))
			index->items[kept++] = index->items[i];
	index->count = kept;
	for (struct indexed_span *span = index->items; kept > 0; kept--, span++) {
		select_span(index, filter, span);
		index->has_thinned_selected |= span->is_selected && span->count > 1;
	}
	return 0;
}

const struct indexed_span *span_index_select_sample(const struct span_index *index,
						    const struct event *sample)
{
	struct span_ref ref;
	struct tag_view tag;

	/* Tags list their refs from the outermost in. */
	for (size_t offset = 0; tag_next(sample->tags, sample->tag_bytes, &offset, &tag);) {
		const struct indexed_span *span = span_ref_from_tag(&tag, &ref)
							  ? span_index_find(index, span_key_of(ref))
							  : NULL;

		if (span && span->is_selected && !span->lacks_samples &&
		    (span->is_open || sample->since_ns <= span->time_ns))
			return span;
	}
	return NULL;
}
