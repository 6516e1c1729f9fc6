/* The lines of addresses already looked up. Equal strings are stored once. */
#ifndef EXPORTER_SYMBOLIZE_ANSWER_CACHE_H
#define EXPORTER_SYMBOLIZE_ANSWER_CACHE_H

#include "exporter/symbolize/symbolizer.h"

#include <urcu/list.h>

struct answer_cache {
	struct cached_answer *answers;
	struct cached_string *strings;
	struct cds_list_head by_use; /* least recently used first */
	size_t bytes;
};

void answer_cache_init(struct answer_cache *cache);
void answer_cache_fini(struct answer_cache *cache);
/* NULL when absent. The lines are valid until the next trim. */
const struct symbol_line *answer_cache_find(struct answer_cache *cache, uint64_t edition,
					    uint64_t address, size_t *line_count);
/* Copies the lines. The address must be absent. */
void answer_cache_add(struct answer_cache *cache, uint64_t edition, uint64_t address,
		      const struct symbol_line *lines, size_t line_count);
void answer_cache_trim(struct answer_cache *cache, size_t max_bytes);

#endif
