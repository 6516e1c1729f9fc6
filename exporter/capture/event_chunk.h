/*
 * Events that are rare enough for each to be a chunk of its own: the host's description, and then
 * the event's fields. A reader that doesn't know a kind of chunk can skip it, so this is how a new
 * kind of event gets into captures. It takes one row of the table in event_chunk.c.
 */
#ifndef EXPORTER_CAPTURE_EVENT_CHUNK_H
#define EXPORTER_CAPTURE_EVENT_CHUNK_H

#include "exporter/capture/format.h"
#include "exporter/capture/varint.h"
#include "exporter/model/event.h"
#include "shm/memory/reading.h"

/* The set of event kinds that are stored in this way. */
unsigned event_chunk_kinds(void);
/* The set, of one kind or of none, that this kind of chunk holds. */
unsigned event_chunk_holds(uint32_t chunk_kind);

/* Appends the whole chunk, if the event is of such a kind. */
void event_chunk_pack(const struct event *event, struct buffer *out);

/* An event, with all that it points to. */
struct stored_event {
	struct event event;
	struct host host;
	struct segment_identity identity;
	union {
		struct memory_reading figures;
	};
};

/* Adds `shift_ns` to the event's times. Returns false when the payload is malformed. */
bool event_chunk_read(const struct chunk_header *header, struct cursor *payload, uint64_t shift_ns,
		      struct stored_event *out);

#endif
