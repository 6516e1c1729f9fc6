/* Caches the lines of addresses that were looked up. Equal strings are stored once. Any thread. */
#ifndef EXPORTER_SYMBOLIZE_ANSWER_CACHE_H
#define EXPORTER_SYMBOLIZE_ANSWER_CACHE_H

#include "exporter/symbolize/symbolizer.h"

struct answer_cache;

struct answer_cache *answer_cache_new(void);
void answer_cache_free(struct answer_cache *cache);

/* `scope` is a number that stands for the file or process that the address belongs to. Returns NULL
 * when there is no answer. Otherwise the lines stay valid until they are released. */
const struct symbol_line *answer_cache_acquire(struct answer_cache *cache, uint64_t scope,
					       uint64_t address, size_t *line_count);
void answer_cache_release(struct answer_cache *cache, const struct symbol_line *lines);
/* Copies the lines, unless the address already has an answer. */
void answer_cache_add(struct answer_cache *cache, uint64_t scope, uint64_t address,
		      const struct symbol_line *lines, size_t line_count);

/* Drops the least recently used answers, except those that are acquired. */
void answer_cache_trim(struct answer_cache *cache, size_t max_bytes);
size_t answer_cache_bytes(struct answer_cache *cache);

#endif
