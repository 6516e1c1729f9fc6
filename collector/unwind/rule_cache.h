/*
 * A lock-free cache of unwind rules, shared by all threads. Safe in a handler.
 *
 * The key is a frame, which includes the module's number. So two libraries that are loaded at the
 * same address one after another never share a rule.
 *
 * An entry is two words: the rule, and the key mixed with the rule. Halves from two different
 * writes don't match, so a torn entry reads as a miss, and relaxed order is enough.
 *
 * A handler starts with a cold TLB, and pays for each page that it touches. So the simple rules of
 * recent callers, which make up most of any stack, are also kept in a front table of four pages.
 */
#ifndef COLLECTOR_UNWIND_RULE_CACHE_H
#define COLLECTOR_UNWIND_RULE_CACHE_H

#include "collector/unwind/rule.h"

#include <stdatomic.h>

#define RULE_CACHE_FRONT_ENTRIES 1024
#define RULE_CACHE_SETS_LOG2 12
#define RULE_CACHE_WAYS 4
#define RULE_CACHE_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* A key is never 0, which an empty entry would match. */
struct rule_entry {
	_Atomic uint64_t check;
	_Atomic uint64_t rule;
};

struct rule_cache {
	_Alignas(64) struct rule_entry front[RULE_CACHE_FRONT_ENTRIES];
	struct rule_entry sets[1 << RULE_CACHE_SETS_LOG2][RULE_CACHE_WAYS];
};

static inline uint64_t rule_entry_check(uint64_t key, union rule rule)
{
	return key ^ __builtin_bswap64(rule.word * RULE_CACHE_MULTIPLIER);
}

static inline bool rule_entry_read(const struct rule_entry *entry, uint64_t key, union rule *rule)
{
	rule->word = atomic_load_explicit(&entry->rule, memory_order_relaxed);
	return atomic_load_explicit(&entry->check, memory_order_relaxed) ==
	       rule_entry_check(key, *rule);
}

static inline void rule_entry_write(struct rule_entry *entry, uint64_t key, union rule rule)
{
	atomic_store_explicit(&entry->rule, rule.word, memory_order_relaxed);
	atomic_store_explicit(&entry->check, rule_entry_check(key, rule), memory_order_relaxed);
}

/* Indexed by the address alone, with little arithmetic, since this is on the critical path of every
 * frame. */
static inline struct rule_entry *rule_cache_front(struct rule_cache *cache, uint64_t pc)
{
	return &cache->front[pc / INSTRUCTION_ALIGNMENT % RULE_CACHE_FRONT_ENTRIES];
}

static inline struct rule_entry *rule_cache_set_of(struct rule_cache *cache, uint64_t key)
{
	return cache->sets[key * RULE_CACHE_MULTIPLIER >> (64 - RULE_CACHE_SETS_LOG2)];
}

static inline bool rule_cache_find(struct rule_cache *cache, uint64_t key, union rule *rule)
{
	const struct rule_entry *set = rule_cache_set_of(cache, key);

	for (size_t way = 0; way < RULE_CACHE_WAYS; way++)
		if (rule_entry_read(&set[way], key, rule))
			return true;
	return false;
}

/* `noise` picks which entry of a full set is evicted. */
static inline void rule_cache_add(struct rule_cache *cache, uint64_t key, union rule rule,
				  uint64_t noise)
{
	struct rule_entry *set = rule_cache_set_of(cache, key);
	size_t way = 0;

	while (way < RULE_CACHE_WAYS && atomic_load_explicit(&set[way].rule, memory_order_relaxed))
		way++;
	if (way == RULE_CACHE_WAYS)
		way = ((key ^ noise) * RULE_CACHE_MULTIPLIER >> 32) % RULE_CACHE_WAYS;
	rule_entry_write(&set[way], key, rule);
}

#endif
