/* The flame graph page: one HTML file that needs nothing else. script/data.js reads its data. */
#ifndef EXPORTER_PAGE_PAGE_H
#define EXPORTER_PAGE_PAGE_H

#include "exporter/encode/buffer.h"
#include "exporter/model/profile.h"

struct page_side {
	const struct profile *profile;
	const char *title;
};

void page_encode(const struct profile *profile, struct buffer *out);
/* A differential graph. It opens with `measure`, and `normalized` or not. */
void page_encode_difference(struct page_side before, struct page_side after,
			    const struct measure *measure, bool normalized, struct buffer *out);

#endif
