/* Turns batches into chunks of samples. */
#ifndef EXPORTER_CAPTURE_SAMPLE_ENCODER_H
#define EXPORTER_CAPTURE_SAMPLE_ENCODER_H

#include "exporter/capture/dictionary.h"
#include "exporter/capture/event_batch.h"
#include "exporter/capture/name_encoder.h"

/* Puts the events in the order in which they are encoded: by the second, and within it as read. */
void sample_sort(struct event_batch *batch);

/* Appends to `out` one chunk of the sorted events from `first` on, and to `requests` the addresses
 * that are new to the dictionary. Returns the first event that it left. `rules` and `requests` may
 * be NULL. */
size_t sample_encode_chunk(struct dictionary *dictionary, const struct rules *rules,
			   const struct event_batch *batch, size_t first, struct buffer *out,
			   struct name_requests *requests);

#endif
