/* Reads chunks of samples back into events. It trusts none of their bytes. */
#ifndef EXPORTER_CAPTURE_SAMPLE_DECODER_H
#define EXPORTER_CAPTURE_SAMPLE_DECODER_H

#include "exporter/capture/stored_names.h"
#include "exporter/model/event.h"

struct decoded_process {
	struct host host; /* its serial is 0 when damage has taken its definition */
	struct segment_identity identity;
	uint32_t mark; /* for the caller's use; 0 at first */
};

/* A thread, for as long as it had one set of tags. */
struct decoded_thread {
	struct decoded_process *process;
	uint64_t serial;
	uint32_t tid;
	uint32_t mark; /* for the caller's use; 0 at first */
	size_t tag_bytes;
	uint8_t tags[];
};

struct decoded_event {
	struct event event;
	struct decoded_thread *thread; /* valid until the next chunk */
};

struct decoder_counts {
	uint64_t damaged_stacks; /* that were loaded, and lacked a definition */
	uint64_t unknown_events; /* that were skipped, being of a later release's profile type */
};

struct sample_decoder;

/* `names` is borrowed, and gets the modules. */
struct sample_decoder *sample_decoder_new(struct stored_names *names);
void sample_decoder_free(struct sample_decoder *decoder);

/* `payload` is borrowed until the chunk's last event. */
void sample_decoder_open(struct sample_decoder *decoder, const struct chunk_header *header,
			 struct cursor payload);
/* The next event, valid until the next call. Or NULL, with *result 0 at the chunk's end, -EBADMSG
 * or -EFBIG. */
const struct decoded_event *sample_decoder_next(struct sample_decoder *decoder, int *result);
struct decoder_counts sample_decoder_counts(const struct sample_decoder *decoder);

#endif
