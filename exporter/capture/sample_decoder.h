/* Reads chunks of samples back into events. Trusts none of their bytes. */
#ifndef EXPORTER_CAPTURE_SAMPLE_DECODER_H
#define EXPORTER_CAPTURE_SAMPLE_DECODER_H

#include "exporter/capture/stored_names.h"
#include "exporter/source/rings/host_tap.h"

struct decoded_process {
	struct segment_identity identity;
	uint64_t period_ns;
	uint64_t serial; /* never repeats within this decoder; 0 when its definition is lost */
	uint32_t mark;   /* the caller's; 0 at first */
};

/* A thread, for as long as it had one set of tags. */
struct decoded_thread {
	struct decoded_process *process;
	uint64_t serial;
	uint32_t tid;
	uint32_t mark; /* the caller's; 0 at first */
	size_t tag_bytes;
	uint8_t tags[];
};

struct decoded_event {
	struct tap_event tapped;
	struct decoded_thread *thread; /* valid until the next chunk */
	uint32_t node;                 /* a record's stack */
	uint8_t flags;
	uint8_t roles; /* for a replay to set: enum snapshot_role */
};

struct sample_decoder;

/* `book` is borrowed, and gets the modules. */
struct sample_decoder *sample_decoder_new(struct stored_names *book);
void sample_decoder_free(struct sample_decoder *decoder);

/* `payload` is borrowed until the chunk's last event. */
void sample_decoder_open(struct sample_decoder *decoder, const struct chunk_header *header,
			 struct cursor payload);
/* The next event, or NULL with *result 0 at the chunk's end, -EBADMSG or -EFBIG. */
const struct decoded_event *sample_decoder_next(struct sample_decoder *decoder, int *result);

/* Makes the record of a TAP_RECORD, valid until the next call. False when some of its definitions
 * are lost: it then has [unknown] frames, or is [incomplete]. */
bool sample_decoder_record(struct sample_decoder *decoder, const struct decoded_event *event,
			   struct reader_record *record);
/* The source of the event and its record, valid until the next call. */
struct source *sample_decoder_source(struct sample_decoder *decoder,
				     const struct decoded_event *event);

#endif
