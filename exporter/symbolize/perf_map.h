/* Names JIT code, from the "START SIZE NAME" lines that runtimes append to perf map files. */
#ifndef EXPORTER_SYMBOLIZE_PERF_MAP_H
#define EXPORTER_SYMBOLIZE_PERF_MAP_H

#include "exporter/symbolize/symbolizer.h"

/* The entries of every process's map. Any thread may use it. */
struct perf_maps;

/* Past `max_bytes`, the least recently used entries are dropped. */
struct perf_maps *perf_maps_new(size_t max_bytes);
void perf_maps_free(struct perf_maps *maps);
size_t perf_maps_bytes(struct perf_maps *maps);
/* Reads the lines that were added to the module's file, then answers as symbolizer_resolve does. */
void perf_maps_resolve(struct perf_maps *maps, const struct module *module,
		       const uint64_t *addresses, size_t count, symbol_callback *callback,
		       void *context);

#endif
