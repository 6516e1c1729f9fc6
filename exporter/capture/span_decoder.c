#include "exporter/capture/span_decoder.h"
#include "exporter/capture/description.h"

#include <xxhash.h>

/* Far above any real count or time, and low enough that sums don't overflow. */
#define MAX_COUNT (UINT64_C(1) << 56)

static bool take_process(struct cursor *in, struct host *host, struct segment_identity *identity)
{
	size_t size;
	const uint8_t *description = take_bytes(in, DESCRIPTION_MAX_BYTES, &size);

	if (in->bad || !process_from_description(description, size, identity, &host->period_ns))
		return false;
	host->serial = XXH3_64bits(identity->id, sizeof identity->id) >> 2 | UINT64_C(1) << 62;
	return true;
}

static void take_span(struct cursor *in, struct event *event)
{
	size_t tag_bytes;

	event->kind = EVENT_SPAN;
	event->lane = LANE_UNNUMBERED;
	event->span.ref.start_ns = event->since_ns + take_difference(in);
	event->span.ref.slot = (uint16_t)take_below(in, UINT16_MAX + 1);
	event->span.ref.salt = (uint8_t)take_below(in, UINT8_MAX + 1);
	event->span.ref.flags = (uint8_t)take_below(in, UINT8_MAX + 1);
	event->span.cpu_ns = take_number(in);
	event->tid = take_below(in, UINT64_C(1) << 32);
	event->tags = take_bytes(in, THREAD_MAX_TAG_BYTES, &tag_bytes);
	event->tag_bytes = (uint32_t)tag_bytes;
	in->bad |= event->span.cpu_ns > MAX_COUNT || event->size.records > UINT64_C(1) << 32;
}

static void take_loss(struct cursor *in, struct event *event)
{
	event->kind = EVENT_SPANS_LOST;
	event->lane = take_below(in, SEGMENT_MAX_LANES);
	event->before.records = take_number(in);
}

bool span_decode(const struct chunk_header *header, struct cursor payload,
		 void (*take)(void *context, const struct event *event), void *context)
{
	struct segment_identity identity;
	struct host host = {.identity = &identity};
	uint64_t time_ns = header->start_ns;

	while (payload.at < payload.end) {
		uint64_t operation = take_number(&payload);

		if (operation == SPAN_OP_PROCESS) {
			if (!take_process(&payload, &host, &identity))
				return false;
			continue;
		}
		time_ns += take_difference(&payload);

		uint64_t duration_ns = take_number(&payload);
		struct event event = {.host = &host,
				      .since_ns = time_ns - duration_ns,
				      .time_ns = time_ns,
				      .size.records = take_number(&payload)};
		if (operation == SPAN_OP_SPAN)
			take_span(&payload, &event);
		else if (operation == SPAN_OP_LOST)
			take_loss(&payload, &event);
		else
			return false;
		if (payload.bad || !host.serial || time_ns > INT64_MAX || duration_ns > time_ns ||
		    event.size.records == 0 || event.size.records > MAX_COUNT)
			return false;
		take(context, &event);
	}
	return true;
}
