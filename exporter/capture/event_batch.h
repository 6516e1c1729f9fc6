/* Copies of events, on their way into a capture. A batch refers to no host, so it can be handed to
 * another thread. */
#ifndef EXPORTER_CAPTURE_EVENT_BATCH_H
#define EXPORTER_CAPTURE_EVENT_BATCH_H

#include "exporter/base/buffer.h"
#include "exporter/capture/span_encoder.h"
#include "exporter/model/event.h"
#include "exporter/model/module_map.h"

/* The kinds of event that chunks of samples hold. Spans have chunks too. Any other kind is a chunk
 * of its own, if it is stored at all: see event_chunk.h. */
#define EVENTS_IN_SAMPLE_CHUNKS                                                                    \
	(EVENTS_WITH_WEIGHT | EVENT_BIT(EVENT_READING_END) | EVENT_BIT(EVENT_READING_CAVEAT) |     \
	 EVENT_BIT(EVENT_HOST_ENDED))

/* The fields are those of struct event, packed. */
struct batch_event {
	uint64_t since_ns;
	uint64_t time_ns;
	struct lane_totals before;
	struct lane_totals size;
	uint64_t weight;
	size_t data_off; /* of its frames, then its tags */
	uint32_t process;
	uint32_t tid;
	uint32_t lane;
	uint32_t exit_status;
	uint16_t depth;
	uint16_t tag_bytes;
	uint8_t kind;
	uint8_t type;
	uint8_t flags;
	uint8_t ending;
};

/* All zeros is an empty batch. */
struct event_batch {
	ARRAY(struct batch_event);
	struct buffer data;        /* with frames as `modules` translates them */
	struct buffer chunks;      /* of the events that are a chunk of their own */
	struct interner processes; /* their descriptions */
	struct module_map modules;
	struct span_batch spans;

	uint64_t last_serial; /* 1 + that of the last event's host */
	uint64_t last_period_ns;
	uint32_t last_process;
};

void event_batch_fini(struct event_batch *batch);
size_t event_batch_bytes(const struct event_batch *batch);
bool event_batch_is_empty(const struct event_batch *batch);

/* The set of kinds that a batch takes. */
unsigned event_batch_kinds(void);
void event_batch_add(struct event_batch *batch, const struct event *event);
/* Adds only the event's count and weight, to one EVENT_LOST for each process and type. */
void event_batch_add_as_lost(struct event_batch *batch, const struct event *event);
/* Appends the chunks of all the events that chunks of samples don't hold. `rules` may be NULL. */
void event_batch_pack_others(const struct event_batch *batch, const struct rules *rules,
			     struct buffer *out);

#endif
