/* Looks up the names of addresses, and turns them into chunks. */
#ifndef EXPORTER_CAPTURE_NAME_ENCODER_H
#define EXPORTER_CAPTURE_NAME_ENCODER_H

#include "exporter/capture/dictionary.h"
#include "exporter/capture/event_batch.h"
#include "exporter/symbolize/rules/rules.h"
#include "exporter/symbolize/symbolizer.h"

struct name_request {
	struct batch_module module; /* retained */
	uint64_t address;
	bool granted;
	bool has_offset_name; /* which was written, though a real name may yet come */
};

/* Addresses that want names. All zeros is empty. */
struct name_requests {
	struct name_request *items;
	size_t count;
	size_t capacity;
};

void name_requests_fini(struct name_requests *wishes);
void name_requests_add(struct name_requests *wishes, const struct batch_module *module,
		       uint64_t address);

/* Appends chunks to `out`, and leaves in `wishes` those that have no name. Can take seconds. A name
 * that `rules`, which may be NULL, drop or rename is never written. */
void name_encode(struct dictionary *dictionary, const struct rules *rules,
		 struct symbolizer *symbolizer, struct name_requests *wishes, struct buffer *out);

#endif
