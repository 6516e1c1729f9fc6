/* Distinguishes static functions of the same name, by the source files that a symbol table lists.
 */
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

/* Call for each function of a module, static or not. Borrows the names. */
void static_functions_add(struct static_functions *list, uint64_t start, const char *symbol,
			  struct source_unit unit);
/* Frees the list. For each function that needs its file's name, adds that name to `names`, and maps
 * the function's start to its id in `sources`. Files of the same name that define the same function
 * are numbered, as in "util.c#2". */
void static_functions_finish(struct static_functions *list, struct range_index *sources,
			     struct interner *names);

#endif
