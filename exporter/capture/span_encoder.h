/* Keeps copies of the events about spans, and packs them into chunks. */
#ifndef EXPORTER_CAPTURE_SPAN_ENCODER_H
#define EXPORTER_CAPTURE_SPAN_ENCODER_H

#include "exporter/model/event.h"

struct rules;

/* It refers to no host, so it can be handed to another thread. All zeros is empty. */
struct span_batch {
	ARRAY(struct batch_span);
	struct buffer tags;
};

void span_batch_fini(struct span_batch *batch);
size_t span_batch_bytes(const struct span_batch *batch);
/* Takes the kinds of EVENTS_OF_SPANS. `process` is the id of its host's description. */
void span_batch_add(struct span_batch *batch, const struct event *event, uint32_t process);

/* Appends whole chunks. `processes` has the descriptions. `rules` may be NULL. */
void span_encode(const struct span_batch *batch, const struct interner *processes,
		 const struct rules *rules, struct buffer *out);

#endif
