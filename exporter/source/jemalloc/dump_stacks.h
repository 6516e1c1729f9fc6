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

/* All zeros is empty. */
struct dump_stacks {
	struct interner frames;     /* uint64_t frames, leaf first */
	struct dump_entry *entries; /* by the id of their frames */
	size_t capacity;
	struct dump_counts sum;   /* of the entries */
	struct dump_counts total; /* more than that, when stacks are missing */
	bool is_whole;
};

/* `stacks` must be empty. -EBADMSG when not even the dump's head can be read. */
int dump_stacks_read(struct dump_stacks *stacks, const struct dump_slot *slot, const void *bytes,
		     uint32_t max_depth);
void dump_stacks_fini(struct dump_stacks *stacks);

static inline void dump_amount_add(struct dump_amount *sum, struct dump_amount part)
{
	sum->objects += part.objects;
	sum->bytes += part.bytes;
}

static inline struct profile_values dump_amount_values(struct dump_amount amount)
{
	return (struct profile_values){amount.objects, amount.bytes};
}

/* Never below zero. */
static inline struct dump_amount dump_amount_less(struct dump_amount whole, struct dump_amount part)
{
	return (struct dump_amount){whole.objects > part.objects ? whole.objects - part.objects : 0,
				    whole.bytes > part.bytes ? whole.bytes - part.bytes : 0};
}

#endif
