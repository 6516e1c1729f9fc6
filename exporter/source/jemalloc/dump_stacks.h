/* Reads a jemalloc dump from a ring, and turns its addresses into that ring's frames. */
#ifndef EXPORTER_SOURCE_JEMALLOC_DUMP_STACKS_H
#define EXPORTER_SOURCE_JEMALLOC_DUMP_STACKS_H

#include "exporter/base/interner.h"
#include "exporter/model/measure.h"
#include "exporter/source/jemalloc/dump_parser.h"
#include "shm/ring/memory_layout.h"

/* Further stacks count only towards the total. A real dump fills its slot before it has this many.
 */
#define DUMP_MAX_STACKS (1U << 17)

struct dump_entry {
	struct dump_counts counts;
	bool is_truncated;
};

/* All zeros is empty, and map_fini() frees it. */
struct dump_stacks {
	MAP(struct dump_entry);   /* by uint64_t frames, leaf first */
	struct dump_counts sum;   /* of the entries */
	struct dump_counts total; /* more than that, when stacks are missing */
	bool is_whole;
};

/* `stacks` must be empty. -EBADMSG when not even the dump's head can be read. */
int dump_stacks_read(struct dump_stacks *stacks, const struct dump_slot *slot, const void *bytes,
		     uint32_t max_depth);

/* Never below zero. */
static inline struct profile_values dump_amount_less(struct profile_values whole,
						     struct profile_values part)
{
	return (struct profile_values){whole.count > part.count ? whole.count - part.count : 0,
				       whole.weight > part.weight ? whole.weight - part.weight : 0};
}

#endif
