/*
 * Rules by frame, shared by all threads without a lock. A frame names its module, so two libraries
 * that take turns at one address never share a rule. Safe in a handler.
 *
 * An entry is two words: the rule, and the key mixed with the rule. Halves from two different
 * writes don't match, so a torn entry reads as a miss, and relaxed order is enough.
 */
#ifndef COLLECTOR_UNWIND_RULE_CACHE_H
#define COLLECTOR_UNWIND_RULE_CACHE_H

#include "collector/unwind/rule.h"

#include <stdatomic.h>

#define RULE_CACHE_SETS_LOG2 12
#define RULE_CACHE_WAYS 4
#define RULE_CACHE_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

struct rule_cache_set {
	_Alignas(64) struct {
		_Atomic uint64_t check;
		_Atomic uint64_t rule;
	} ways[RULE_CACHE_WAYS];
};

struct rule_cache {
	struct rule_cache_set sets[1 << RULE_CACHE_SETS_LOG2];
};

static inline struct rule_cache_set *rule_cache_set_of(struct rule_cache *cache, uint64_t key)
{
	return &cache->sets[key * RULE_CACHE_MULTIPLIER >> (64 - RULE_CACHE_SETS_LOG2)];
}

static inline uint64_t rule_cache_check(uint64_t key, uint64_t rule)
{
	return key ^ __builtin_bswap64(rule * RULE_CACHE_MULTIPLIER);
}

/* `key` is never 0, which an empty entry would match. */
static inline bool rule_cache_find(struct rule_cache *cache, uint64_t key, union rule *rule)
{
	struct rule_cache_set *set = rule_cache_set_of(cache, key);

	for (size_t way = 0; way < RULE_CACHE_WAYS; way++) {
		rule->word = atomic_load_explicit(&set->ways[way].rule, memory_order_relaxed);
		if (atomic_load_explicit(&set->ways[way].check, memory_order_relaxed) ==
		    rule_cache_check(key, rule->word))
			return true;
	}
	return false;
}

/* `noise` picks which entry of a full set gives way. */
static inline void rule_cache_add(struct rule_cache *cache, uint64_t key, union rule rule,
				  uint64_t noise)
{
	struct rule_cache_set *set = rule_cache_set_of(cache, key);
	size_t way = 0;

	while (way < RULE_CACHE_WAYS &&
	       atomic_load_explicit(&set->ways[way].rule, memory_order_relaxed))
		way++;
	if (way == RULE_CACHE_WAYS)
		way = ((key ^ noise) * RULE_CACHE_MULTIPLIER >> 32) % RULE_CACHE_WAYS;
	atomic_store_explicit(&set->ways[way].rule, rule.word, memory_order_relaxed);
	atomic_store_explicit(&set->ways[way].check, rule_cache_check(key, rule.word),
			      memory_order_relaxed);
}

#endif
