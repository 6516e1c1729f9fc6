/*
 * The live heap of the processes in one profile.
 *
 * Other samples add up for ever, but a reading of the live heap replaces the one before, and forked
 * processes share blocks. So readings are kept here, by who holds the memory, and are merged into
 * the profile just before it is encoded.
 */
#ifndef EXPORTER_MODEL_LIVE_HEAP_H
#define EXPORTER_MODEL_LIVE_HEAP_H

#include "exporter/model/profile.h"

/* Says what will replace a reading. */
enum heap_holder {
	HOLDER_ENDED,   /* nothing will */
	HOLDER_RUNNING, /* the next reading of all running processes */
	HOLDER_STOPPED, /* a new ring of the same lineage, if the process starts profiling again */
};

/* The key under which samples are summed. In a window, `stack` and `label_set` are the window's
 * ids; in the live heap, they are the profile's. The holder's fields are 0 except in a gauge. */
struct sample_key {
	uint32_t stack;
	uint32_t label_set;
	uint32_t holder_id;    /* a stopped process's lineage, or a number for the process that
				  inherited */
	uint8_t type;          /* enum profile_type */
	uint8_t holder;        /* enum heap_holder */
	uint16_t is_inherited; /* allocated before a fork */
};

struct heap_sums {
	MAP(struct profile_values); /* by struct sample_key */
};

/* All zeros is empty. */
struct live_heap {
	struct heap_sums sums;
	struct heap_sums inherited; /* by each process, in the window that is being added */
};

void live_heap_fini(struct live_heap *heap);
/* The key's stack and label set are `profile`'s. */
void live_heap_add(struct live_heap *heap, struct profile *profile, struct sample_key key,
		   struct profile_values values);
/* After the last sample of a window. */
void live_heap_end_window(struct live_heap *heap);
/* Drops the readings of all running processes, with `lineage` 0, or of one that had stopped. */
void live_heap_forget(struct live_heap *heap, enum heap_holder holder, uint32_t lineage);
/* Sets the values of the profile's gauge samples. It can be called again after more readings. */
void live_heap_merge(const struct live_heap *heap, struct profile *profile);
/* The set of types that it has readings of. */
unsigned live_heap_types(const struct live_heap *heap);

#endif
