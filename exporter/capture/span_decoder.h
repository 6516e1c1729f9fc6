/* Reads a chunk of spans back into events. It trusts none of its bytes. */
#ifndef EXPORTER_CAPTURE_SPAN_DECODER_H
#define EXPORTER_CAPTURE_SPAN_DECODER_H

#include "exporter/capture/format.h"
#include "exporter/capture/varint.h"
#include "exporter/model/event.h"

/* Calls `take` for each event. Returns false at the first that is malformed. A host's serial is
 * made from its ring's id, and is not the one that its samples have. */
bool span_decode(const struct chunk_header *header, struct cursor payload,
		 void (*take)(void *context, const struct event *event), void *context);

#endif
