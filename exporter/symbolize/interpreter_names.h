/* Names an interpreter's frames, from the name tables in its ring. */
#ifndef EXPORTER_SYMBOLIZE_INTERPRETER_NAMES_H
#define EXPORTER_SYMBOLIZE_INTERPRETER_NAMES_H

#include "exporter/symbolize/answer_cache.h"

/* Answers as symbolizer_resolve does. Names are left in the cache, because a live heap sample may
 * outlast the ring's table that held its names; the caller trims the cache. `may_wait` allows a
 * short wait for names that the host has yet to write. */
void interpreter_names_resolve(struct answer_cache *cache, const struct module *module,
			       bool may_wait, const uint64_t *addresses, size_t count,
			       symbol_callback *callback, void *context);

#endif
