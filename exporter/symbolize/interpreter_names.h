/* Names of an interpreter's frames, from the tables in its ring. */
#ifndef EXPORTER_SYMBOLIZE_INTERPRETER_NAMES_H
#define EXPORTER_SYMBOLIZE_INTERPRETER_NAMES_H

#include "exporter/symbolize/answer_cache.h"

/* Answers as symbolizer_resolve does. Names stay in the cache, for live heap samples that outlast
 * their epoch; the caller trims it. `may_wait` allows a moment for names that come late. */
void interpreter_names_resolve(struct answer_cache *cache, const struct module *module,
			       bool may_wait, const uint64_t *addresses, size_t count,
			       symbol_callback *callback, void *context);

#endif
