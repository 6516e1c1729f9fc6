/* Copies of tapped events. A batch refers to no source, so it can be handed to another thread. */
#ifndef EXPORTER_CAPTURE_EVENT_BATCH_H
#define EXPORTER_CAPTURE_EVENT_BATCH_H

#include "exporter/base/buffer.h"
#include "exporter/source/rings/host_tap.h"

struct batch_event {
	struct tap_event tapped;
	size_t data_off; /* of its frames, then its tags */
	uint32_t process;
	uint32_t tid;
	uint16_t frame_count;
	uint16_t tag_bytes;
	uint8_t flags;
};

struct batch_module {
	struct module *module;                /* retained */
	uint8_t process_id[SEGMENT_ID_BYTES]; /* of generated code; else zeros */
};

/* Its frames are made by frame_make() from 1 + an index into `modules`, or 0 for none, and the
 * address in the ELF file. All zeros is an empty batch. */
struct event_batch {
	struct batch_event *events;
	size_t count;
	size_t capacity;
	struct buffer data;
	struct buffer readings;    /* whole chunks of memory figures */
	struct interner processes; /* their descriptions */
	struct interner modules;   /* struct batch_module */

	uint64_t last_source; /* serial */
	uint64_t last_period_ns;
	uint32_t last_process;
};

void event_batch_fini(struct event_batch *batch);
size_t event_batch_bytes(const struct event_batch *batch);
/* As a tap's `event`. */
void event_batch_add(struct event_batch *batch, struct source *source,
		     const struct tap_event *event, const struct reader_record *record);
/* Adds only the event's count and weight, to one booking of [lost] for each process and type. */
void event_batch_add_as_lost(struct event_batch *batch, struct source *source,
			     const struct tap_event *event);

#endif
