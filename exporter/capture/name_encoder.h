/* Looks up the names of addresses, and turns them into chunks. */
#ifndef EXPORTER_CAPTURE_NAME_ENCODER_H
#define EXPORTER_CAPTURE_NAME_ENCODER_H

#include "exporter/capture/dictionary.h"
#include "exporter/model/module.h"
#include "exporter/symbolize/rules/rules.h"
#include "exporter/symbolize/symbolizer.h"

struct name_request {
	struct module *module; /* retained */
	uint64_t address;
	bool is_named;
	bool has_offset_name; /* module+offset was written; a retry may find the real name */
};

/* Addresses to be named. All zeros is empty. */
struct name_requests {
	ARRAY(struct name_request);
};

void name_requests_fini(struct name_requests *requests);
void name_requests_add(struct name_requests *requests, struct module *module, uint64_t address);

/* Appends chunks to `out`, and leaves in `requests` those that have no name. Can take seconds. If
 * a rule drops or renames a function, only the replacement is written. `rules` may be NULL. */
void name_encode(struct dictionary *dictionary, const struct rules *rules,
		 struct symbolizer *symbolizer, struct name_requests *requests, struct buffer *out);

#endif
