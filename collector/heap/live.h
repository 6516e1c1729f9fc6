/*
 * The sampled blocks that are live, by address. Safe in an allocator's hook, on a small stack.
 *
 * A change takes a lock of its own, with every signal blocked. Its holder waits for nothing, and it
 * is not held across a fork, where it would order itself against the host's locks: a child repairs
 * what the fork cut short.
 */
#ifndef COLLECTOR_HEAP_LIVE_H
#define COLLECTOR_HEAP_LIVE_H

#include "collector/heap/sites.h"

#define LIVE_MAX_BLOCKS (1U << 20)

/* A pool's first block has the address of the chunk that malloc gave it, so each has its own. */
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

/* Before each start. The first call's capacity is the most that later rings can have. Errors
 * are those of own_region_new(). */
int live_prepare(uint32_t site_capacity_bytes);
/* With every signal blocked. As sites_mirror_to(). */
void live_mirror_to(struct segment_writer *writer);
/* In a forked child. It leaves no mirror. */
void live_after_fork(void);

/* With every signal blocked. */
void live_lock(void);
void live_unlock(void);
/* Under that lock. A table that is more than half full and can't grow takes ever fewer and heavier
 * samples. */
void live_add(struct live_sample *sample);

/* These cost no system call and take no lock, unless the block was sampled. */
void live_remove(const void *block, enum live_owner owner);
/* The block still counts, but its address is free for another. 0 when it was not sampled. */
uint64_t live_move_begin(const void *block, enum live_owner owner);
void live_move_end(uint64_t ticket, bool is_gone);

#endif
