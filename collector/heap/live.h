/*
 * A hash table of the sampled blocks that have not been freed, keyed by address. Safe in an
 * allocator's hook, even on a small stack.
 *
 * Changes take the table's own lock, with every signal blocked. The holder never waits for
 * anything. The lock is not held across a fork, because that would create a lock order with the
 * host's locks. Instead, the child repairs any change that the fork interrupted.
 */
#ifndef COLLECTOR_HEAP_LIVE_H
#define COLLECTOR_HEAP_LIVE_H

#include "collector/heap/sites.h"

#define LIVE_MAX_BLOCKS (1U << 20)

/* Which allocator a block came from. It is part of the key, because a custom pool's first block has
 * the same address as the chunk that the pool got from malloc. */
enum live_owner {
	LIVE_MALLOC = 1,
	LIVE_CUSTOM,
};

struct live_sample {
	const void *block;
	enum live_owner owner;
	uint32_t interval;
	struct estimate estimate;
	const struct live_site *site;
	uint64_t time_ns;
	uint64_t *random;
};

/* Call before each start. The first call fixes the capacity, and later rings can't have more.
 * Errors are those of own_region_new(). */
int live_prepare(uint32_t site_capacity_bytes);
/* With every signal blocked. As sites_mirror_to(). */
void live_mirror_to(struct segment_writer *writer);
/* In a forked child. Stops mirroring to the parent's ring, and repairs the table if needed. */
void live_after_fork(void);

/* With every signal blocked. */
void live_lock(void);
void live_unlock(void);
/* Under live_lock(). Once the table is more than half full and can't grow, it keeps ever fewer
 * samples, and weighs them more. */
void live_add(struct live_sample *sample);

/* These cost no system call and take no lock, unless the block was sampled. */
void live_remove(const void *block, enum live_owner owner);
/* Before a realloc. The block still counts as live, but another allocation may now get its address.
 * Returns a ticket for live_move_end(), or 0 when the block was not sampled. */
uint64_t live_move_begin(const void *block, enum live_owner owner);
void live_move_end(uint64_t ticket, bool is_gone);

#endif
