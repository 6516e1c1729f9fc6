/* A chunk that holds one reading of one process's memory figures. */
#ifndef EXPORTER_CAPTURE_EVENT_CHUNK_H
#define EXPORTER_CAPTURE_EVENT_CHUNK_H

#include "exporter/capture/varint.h"
#include "shm/memory/reading.h"
#include "shm/ring/layout.h"

/* Appends the whole chunk. */
void memory_chunk_pack(const struct segment_identity *identity,
		       const struct memory_reading *reading, struct buffer *out);
/* False when the payload is malformed. Figures of a later release are passed over. */
bool memory_chunk_read(struct cursor *payload, struct segment_identity *identity,
		       struct memory_reading *reading);

#endif
