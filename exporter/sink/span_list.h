/* A sink that keeps the slowest spans, and counts them all. */
#ifndef EXPORTER_SINK_SPAN_LIST_H
#define EXPORTER_SINK_SPAN_LIST_H

#include "exporter/model/event.h"

#include <jansson.h>

/* Set `max_rows`, and zero the rest. */
struct span_list {
	size_t max_rows;
	uint64_t recorded;
	uint64_t thinned; /* an estimate of those that a flood left without a record */
	uint64_t lost;    /* overwritten in a ring */
	uint64_t open;

	ARRAY(struct span_row);
	uint64_t least_ns; /* that a span needs to be among the slowest so far */
};

struct sink span_list_sink(struct span_list *list);
void span_list_fini(struct span_list *list);

/* The counts as an object, with the spans in it unless `max_rows` is 0. docs/spans.md has the keys.
 */
json_t *span_list_json(struct span_list *list);

#endif
