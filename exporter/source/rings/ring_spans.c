#include "exporter/source/rings/ring_spans.h"
#include "exporter/model/span.h"
#include "shm/base/clock.h"

#include <sys/param.h>
#include <unistd.h>

#define READ_INTERVAL_NS NS_PER_SECOND
#define READ_ATTEMPTS 3

struct open_span {
	struct span_slot slot;
	uint16_t number;
};

struct span_lane {
	struct ring *ring;
	uint32_t lane;
	const struct lane_cursor *cursor;
	uint64_t now_ns;
};

void ring_spans_fini(struct ring_spans *spans)
{
	free(spans->open.items);
}

static bool wants_spans(const struct ring *ring)
{
	return sinks_kinds(&ring->context->sinks) & EVENT_BIT(EVENT_SPAN);
}

static bool is_possible_start(const struct ring *ring, uint64_t start_ns)
{
	return start_ns > SPAN_SLOT_BUSY && start_ns >= ring->identity->start_time_ns &&
	       start_ns - ring->identity->start_time_ns < RING_MAX_STEP;
}

/* Returns 1 if the slot holds a span. Two copies that agree were not torn by a writer. */
static int read_slot(const struct ring *ring, uint64_t offset, struct span_slot *slot)
{
	struct span_slot again = {0};
	uint64_t start_ns;
	int result = reader_copy(ring->reader, offset, &start_ns, sizeof start_ns);

	if (result < 0 || !is_possible_start(ring, start_ns))
		return result;
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		result = reader_copy(ring->reader, offset, slot, sizeof *slot);
		if (result == 0)
			result = reader_copy(ring->reader, offset, &again, sizeof again);
		if (result < 0 || again.start_ns != start_ns)
			return result;
		if (slot->tag_bytes == again.tag_bytes &&
		    memcmp(slot->tags, again.tags, sizeof again.tags) == 0)
			return slot->tag_bytes <= sizeof slot->tags;
	}
	return 0;
}

static bool is_last_reading(const struct ring *ring)
{
	return ring_is_past(ring) || ring->context->is_copy;
}

/* By pread, which unlike a mapping gives a hole in the file no memory. */
static uint64_t count_slots(const struct ring *ring, uint64_t table_off)
{
	uint64_t count = 0;

	if (!table_off || table_off > INT64_MAX ||
	    pread(ring->fd, &count, sizeof count, (off_t)table_off) != sizeof count)
		return 0;
	return MIN(count, SPAN_TABLE_SLOTS);
}

int ring_spans_read_open(struct ring_spans *spans, const struct ring *ring)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	uint64_t table_off;

	spans->open.count = 0;
	if (!wants_spans(ring) || spans->has_read_last ||
	    (!is_last_reading(ring) && now_ns - spans->read_ns < READ_INTERVAL_NS))
		return 0;
	spans->has_read_last = is_last_reading(ring);
	spans->earlier_read_ns = spans->read_ns;
	spans->read_ns = now_ns;

	int result = reader_copy(ring->reader, offsetof(struct segment_header, extras.spans_off),
				 &table_off, sizeof table_off);
	uint64_t count = result == 0 ? count_slots(ring, table_off) : 0;

	for (uint64_t number = 1; number < count; number++) {
		struct open_span *open = array_at(&spans->open, spans->open.count);

		result = read_slot(ring, table_off + number * sizeof open->slot, &open->slot);
		if (result < 0)
			return result;
		open->number = (uint16_t)number;
		spans->open.count += (size_t)result;
	}
	spans->open_count = spans->open.count;
	return MIN(result, 0);
}

/* The last moment at which the host is known to have had the spans of the table open. */
static uint64_t last_seen_ns(const struct ring_spans *spans, const struct ring *ring)
{
	uint64_t seen_ns = MAX(ring_now_ns(ring), ring_last_alive_ns(ring));

	if (!ring->ended)
		return spans->read_ns;
	for (size_t i = 0; i < spans->open.count; i++)
		seen_ns = MAX(seen_ns, spans->open.items[i].slot.start_ns);
	return seen_ns;
}

/* 0 below a second, and one more each time that the age doubles. */
static unsigned age_class(uint64_t start_ns, uint64_t now_ns)
{
	uint64_t seconds = (MAX(now_ns, start_ns) - start_ns) / SPAN_SHOWN_OPEN_NS;

	return seconds ? 64 - (unsigned)__builtin_clzll(seconds) : 0;
}

static void emit_slot(const struct ring *ring, const struct open_span *open, uint64_t seen_ns)
{
	const struct span_slot *slot = &open->slot;
	bool was_left = slot->left_ns >= slot->start_ns && slot->left_ns <= seen_ns;
	uint8_t tags[SPAN_SLOT_TAG_BYTES + sizeof(struct tag_header) + SPAN_IDS_BYTES];
	struct event event = {
		.kind = EVENT_SPAN,
		.host = &ring->host,
		.since_ns = slot->start_ns,
		.time_ns = was_left ? slot->left_ns : MAX(seen_ns, slot->start_ns),
		.lane = LANE_UNNUMBERED,
		.size.records = 1,
		.tid = slot->tid,
		.tag_bytes = slot->tag_bytes,
		.tags = tags,
		.span = {.ref = {slot->start_ns, open->number, 0,
				 (slot->flags & SPAN_REQUEST) | (was_left ? 0 : SPAN_OPEN)},
			 .cpu_ns = MIN(was_left ? slot->left_cpu_ns : slot->cpu_ns, RING_MAX_STEP)},
	};

	/* What a host was doing when it ended is of interest however young it is. */
	if (span_duration_ns(&event) < SPAN_SLOW_NS && !slot->has_sample &&
	    (was_left || !ring->ended))
		return;
	memcpy(tags, slot->tags, slot->tag_bytes);
	if (!(slot->flags & SPAN_REQUEST)) {
		struct tag_header header = {TAG_SPAN, 0, SPAN_IDS_BYTES};

		memcpy(mempcpy(tags + slot->tag_bytes, &header, sizeof header), slot->ids,
		       SPAN_IDS_BYTES);
		event.tag_bytes += sizeof header + SPAN_IDS_BYTES;
	}
	sinks_emit(&ring->context->sinks, &event);
}

void ring_spans_emit_open(const struct ring_spans *spans, const struct ring *ring)
{
	uint64_t seen_ns = spans->open.count ? last_seen_ns(spans, ring) : 0;

	for (size_t i = 0; i < spans->open.count; i++) {
		uint64_t start_ns = spans->open.items[i].slot.start_ns;

		if (is_last_reading(ring) ||
		    age_class(start_ns, seen_ns) > age_class(start_ns, spans->earlier_read_ns))
			emit_slot(ring, &spans->open.items[i], seen_ns);
	}
}

static int emit_record(void *context, const struct reader_record *record)
{
	const struct span_lane *lane = context;
	const struct record_header *header = &record->header;
	struct span_record fields;

	if (!record_is_span(header->type) || header->tag_bytes < sizeof fields)
		return 0;
	memcpy(&fields, record->tags, sizeof fields);
	if (!is_possible_start(lane->ring, fields.ref.start_ns) || header->weight > RING_MAX_STEP ||
	    fields.ref.start_ns + header->weight != header->time_ns)
		return 0;
	fields.ref.flags &= SPAN_REQUEST | SPAN_CPU_UNKNOWN;
	if (header->time_ns <= lane->now_ns)
		ring_note_record(lane->ring, header->time_ns);
	sinks_emit(&lane->ring->context->sinks,
		   &(struct event){
			   .kind = EVENT_SPAN,
			   .host = &lane->ring->host,
			   .since_ns = fields.ref.start_ns,
			   .time_ns = header->time_ns,
			   .lane = LANE_UNNUMBERED,
			   .size.records = (uint64_t)header->extra_count + 1,
			   .tid = header->tid,
			   .tag_bytes = header->tag_bytes - sizeof fields,
			   .tags = record->tags + sizeof fields,
			   .span = {.ref = fields.ref, .cpu_ns = MIN(fields.cpu_ns, RING_MAX_STEP)},
		   });
	return 0;
}

static void emit_overwritten(void *context, uint64_t records, uint64_t weight)
{
	const struct span_lane *lane = context;
	const struct ring *ring = lane->ring;
	uint64_t now_ns = ring_now_ns(ring);
	uint64_t since_ns = MAX(ring->times.polled_record_ns, ring->identity->start_time_ns);

	(void)weight;
	sinks_emit(&ring->context->sinks, &(struct event){
						  .kind = EVENT_SPANS_LOST,
						  .host = &ring->host,
						  .since_ns = MIN(since_ns, now_ns),
						  .time_ns = now_ns,
						  .lane = lane->lane,
						  .before.records = lane->cursor->records,
						  .size.records = MIN(records, RING_MAX_STEP),
					  });
}

int ring_spans_drain(struct ring *ring, uint32_t lane, struct lane_cursor *cursor)
{
	return reader_drain(ring->reader, lane, cursor,
			    &(struct reader_sink){emit_record, emit_overwritten,
						  &(struct span_lane){ring, lane, cursor,
								      clock_ns(CLOCK_REALTIME)}});
}
