/*
 * Divides one bound on memory evenly among the caches of a process, which live on different
 * threads. A cache counts from its first use, so one that is never used takes nothing from the
 * others.
 */
#ifndef EXPORTER_SYMBOLIZE_CACHE_SHARE_H
#define EXPORTER_SYMBOLIZE_CACHE_SHARE_H

#include <stdbool.h>
#include <stddef.h>
#include <urcu/list.h>

struct cache_share;

/* Brings the cache down to cache_share_bytes(). Runs on any thread, while no other is in it. */
typedef void cache_shrinker(struct cache_share *share);

struct cache_share {
	struct cds_list_head link;
	size_t whole_bytes;
	cache_shrinker *shrink;
	bool has_joined;
	bool is_entered; /* guarded by the lock of the list */
};

void cache_share_init(struct cache_share *share, size_t whole_bytes, cache_shrinker *shrink);
void cache_share_fini(struct cache_share *share);
/* Around each use of the cache. Both shrink it, and the first entry shrinks the idle others. */
void cache_share_enter(struct cache_share *share);
void cache_share_leave(struct cache_share *share);
/* It may fall at any time, so a long use should ask again as it adds to the cache. */
size_t cache_share_bytes(const struct cache_share *share);

#endif
