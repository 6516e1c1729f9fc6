#include "exporter/capture/span_encoder.h"
#include "exporter/capture/chunk.h"
#include "exporter/capture/description.h"
#include "exporter/symbolize/rules/rules.h"

#include <sys/param.h>

#define FULL_CHUNK_BYTES ((size_t)256 << 10)

struct batch_span {
	struct event event; /* without its pointers */
	size_t tags_off;
	uint32_t process;
};

void span_batch_fini(struct span_batch *batch)
{
	free(batch->items);
	buffer_fini(&batch->tags);
	*batch = (struct span_batch){0};
}

size_t span_batch_bytes(const struct span_batch *batch)
{
	return batch->count * sizeof *batch->items + batch->tags.size;
}

void span_batch_add(struct span_batch *batch, const struct event *event, uint32_t process)
{
	struct batch_span *added = array_append(batch);

	*added = (struct batch_span){*event, batch->tags.size, process};
	added->event.host = NULL;
	added->event.tags = NULL;
	if (event->tag_bytes)
		buffer_append(&batch->tags, event->tags, event->tag_bytes);
}

/* Appends the tags as the rules leave them, cut between entries to fit `max_bytes`. */
static void put_tags(const struct rules *rules, const uint8_t *tags, size_t size, size_t max_bytes,
		     struct buffer *out)
{
	AUTO(buffer) rewritten = {0};
	struct tag_view tag;
	size_t kept = 0;

	if (rules) {
		rules_rewrite_tags(rules, tags, size, &rewritten);
		tags = rewritten.bytes;
		size = rewritten.size;
	}
	for (size_t end = 0; tag_next(tags, size, &end, &tag) && end <= max_bytes;)
		kept = end;
	put_bytes(out, kept ? tags : (const uint8_t *)"", kept);
}

static void put_process(const struct interner *processes, uint32_t id, const struct rules *rules,
			struct buffer *out)
{
	AUTO(buffer) description = {0};
	struct segment_identity identity;
	uint64_t period_ns;
	size_t size;
	const uint8_t *bytes = interner_key(processes, id, &size);

	process_from_description(bytes, size, &identity, &period_ns);
	describe_process_but_tags(&description, &identity, period_ns);
	put_tags(rules, identity.tags, identity.tag_bytes, SEGMENT_TAG_BYTES, &description);
	describe_process_end(&description, &identity);
	put_number(out, SPAN_OP_PROCESS);
	put_bytes(out, description.bytes, description.size);
}

static void put_event(const struct span_batch *batch, const struct batch_span *item,
		      uint64_t last_ns, const struct rules *rules, struct buffer *out)
{
	const struct event *event = &item->event;

	put_number(out, event->kind == EVENT_SPAN ? SPAN_OP_SPAN : SPAN_OP_LOST);
	put_difference(out, event->time_ns - last_ns);
	put_number(out, event->time_ns - event->since_ns);
	put_number(out, event->size.records);
	if (event->kind != EVENT_SPAN) {
		put_number(out, event->lane);
		put_number(out, event->before.records);
		return;
	}
	put_difference(out, event->span.ref.start_ns - event->since_ns);
	put_number(out, event->span.ref.slot);
	put_number(out, event->span.ref.salt);
	put_number(out, event->span.ref.flags);
	put_number(out, event->span.cpu_ns);
	put_number(out, event->tid);
	put_tags(rules, event->tag_bytes ? batch->tags.bytes + item->tags_off : NULL,
		 event->tag_bytes, THREAD_MAX_TAG_BYTES, out);
}

void span_encode(const struct span_batch *batch, const struct interner *processes,
		 const struct rules *rules, struct buffer *out)
{
	AUTO(buffer) plain = {0};

	for (size_t next = 0; next < batch->count; plain.size = 0) {
		const struct batch_span *first = &batch->items[next];
		struct chunk_header header = {.kind = CHUNK_SPANS,
					      .start_ns = MIN(first->event.time_ns, INT64_MAX)};

		for (; next < batch->count && plain.size < FULL_CHUNK_BYTES; next++) {
			const struct batch_span *item = &batch->items[next];

			if (item == first || item->process != item[-1].process)
				put_process(processes, item->process, rules, &plain);
			put_event(batch, item,
				  item == first ? header.start_ns : item[-1].event.time_ns, rules,
				  &plain);
		}
		chunk_pack(header, &plain, out);
	}
}
