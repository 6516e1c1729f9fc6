/* Encodes the flame graph page, a self-contained HTML file. script/data.js reads the data in it. */
#ifndef EXPORTER_OUTPUT_PAGE_PAGE_H
#define EXPORTER_OUTPUT_PAGE_PAGE_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

struct page_side {
	const struct profile *profile;
	const char *title;
};

/* One sample type of both sides. */
struct page_column {
	const char *title;
	const char *unit;
	const double *values[2]; /* by side and sample; they may be negative */
};

struct page_difference {
	struct page_side sides[2]; /* before and after */
	const struct page_column *columns;
	size_t column_count;
	size_t opens_with; /* index of the column that is shown first */
	bool normalized;   /* whether the page opens with both sides scaled to one total */
};

void page_encode(const struct profile *profile, struct buffer *out);
void page_encode_difference(const struct page_difference *difference, struct buffer *out);

#endif
