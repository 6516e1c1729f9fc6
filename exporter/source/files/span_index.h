/*
 * All the spans in a replay's files, each once. A span may be stored several times: in files that
 * overlap, while it was open, and when it ended. The copy that saw most of it is the one that
 * counts.
 */
#ifndef EXPORTER_SOURCE_FILES_SPAN_INDEX_H
#define EXPORTER_SOURCE_FILES_SPAN_INDEX_H

#include "exporter/model/span.h"
#include "exporter/source/files/filter.h"
#include "exporter/source/files/inputs.h"
#include "exporter/source/files/sample_gaps.h"

struct indexed_span {
	struct span_key key;
	uint64_t since_ns;
	uint64_t time_ns;
	uint64_t
		number; /* of the copy that counts, from 1, among the events of span_index_read() */
	uint32_t route; /* its id in the index's `routes` */
	uint32_t count; /* how many spans it stands for */
	uint32_t first_earlier; /* these two give its keys in the index's `earlier` */
	uint8_t earlier_count;
	bool is_open : 1;
	bool is_nested : 1; /* these three are as in its event */
	bool is_part : 1;
	bool lacks_samples : 1;
	bool has_wanted_id : 1; /* the filter names it, its trace, or a span around it */
	bool is_selected : 1;
};

/* All zeros is empty. */
struct span_index {
	ARRAY(struct indexed_span); /* in the order of their keys */
	struct interner routes;
	struct {
		ARRAY(struct span_key);
	} earlier;
	size_t malformed_chunks;
	bool has_thinned_selected;
};

void span_index_fini(struct span_index *index);
/* Selects the spans that pass the filter's conditions on spans. -EFBIG when there are too many. */
int span_index_build(struct span_index *index, const struct replay_inputs *inputs,
		     const struct replay_filter *filter, const struct sample_gaps *gaps);
const struct indexed_span *span_index_find(const struct span_index *index, struct span_key key);

/* The outermost span that the sample fell in, of those that are selected and lack no samples. NULL
 * if there is none. */
const struct indexed_span *span_index_select_sample(const struct span_index *index,
						    const struct event *sample);

/* Calls `take` for each event about spans in the files, in the same order each time. Returns how
 * many chunks were malformed. */
size_t span_index_read(const struct replay_inputs *inputs,
		       void (*take)(void *context, const struct event *event), void *context);

#endif
