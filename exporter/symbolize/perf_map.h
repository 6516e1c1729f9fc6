/* Names of JIT code, from the "START SIZE NAME" lines that runtimes append to perf map files. */
#ifndef EXPORTER_SYMBOLIZE_PERF_MAP_H
#define EXPORTER_SYMBOLIZE_PERF_MAP_H

#include "exporter/symbolize/symbolizer.h"

#include <urcu/list.h>

/* Every process's entries, under one bound. Both lists have the least recently used first. */
struct perf_maps {
	struct cds_list_head maps;
	struct cds_list_head entries;
	size_t map_count;
	size_t bytes;
	size_t max_bytes;
};

/* They hold nothing until they have a limit. */
void perf_maps_init(struct perf_maps *maps);
/* Drops the least recently used entries that are over it. */
void perf_maps_set_limit(struct perf_maps *maps, size_t max_bytes);
void perf_maps_fini(struct perf_maps *maps);
/* Reads what the module's file has gained, then answers as symbolizer_resolve does. */
void perf_maps_resolve(struct perf_maps *maps, const struct module *module,
		       const uint64_t *addresses, size_t count, symbol_callback *callback,
		       void *context);

#endif
