/* Tells static functions of one name apart by the source files that a symbol table lists. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_STATIC_FUNCTIONS_H
#define EXPORTER_SYMBOLIZE_WORKER_STATIC_FUNCTIONS_H

#include "exporter/base/interner.h"
#include "exporter/symbolize/worker/range_index.h"

/* All zeros for a symbol that is not static, or whose file is unknown. */
struct source_unit {
	uint32_t number;
	const char *name; /* without a folder, so several units may have it */
};

/* All zeros is empty. */
struct static_functions {
	struct static_symbol *items;
	size_t count;
	size_t capacity;
};

/* For each function of a module, static or not. Borrows the names. */
void static_functions_add(struct static_functions *list, uint64_t start, const char *symbol,
			  struct source_unit unit);
/* Frees the list. For the start of each function that needs a file, `sources` gets an id in
 * `names`. Units that share a name and a function are numbered, as in "util.c#2". */
void static_functions_finish(struct static_functions *list, struct range_index *sources,
			     struct interner *names);

#endif
