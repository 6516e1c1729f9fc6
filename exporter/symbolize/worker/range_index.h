/* Finds which of many address ranges holds an address. Ranges may nest and overlap. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_RANGE_INDEX_H
#define EXPORTER_SYMBOLIZE_WORKER_RANGE_INDEX_H

#include "exporter/base/memory.h"

#include <stddef.h>
#include <stdint.h>

struct range {
	uint64_t start;
	uint64_t end;
	uint64_t value;
	uint64_t max_end; /* the highest end of this range and all before it */
};

/* All zeros is an empty index. */
struct range_index {
	ARRAY(struct range);
};

void range_index_fini(struct range_index *index);
/* Ignores an empty range. */
void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value);
/* Needed between adding and finding. */
void range_index_sort(struct range_index *index);
/* The innermost range, and of equal ones that with the lowest value. NULL if there is none. */
const struct range *range_index_find(const struct range_index *index, uint64_t address);

#endif
