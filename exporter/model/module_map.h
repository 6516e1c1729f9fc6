/*
 * A sink's own numbering of the modules that it has met. Hosts number their modules separately and
 * load them at different addresses, so a sink translates each frame before it stores it.
 */
#ifndef EXPORTER_MODEL_MODULE_MAP_H
#define EXPORTER_MODEL_MODULE_MAP_H

#include "exporter/base/interner.h"
#include "exporter/model/host.h"

#define MODULE_MAP_CACHE_BITS 6

/* All zeros is an empty map. */
struct module_map {
	struct interner modules; /* struct module *, each retained */
	struct module_map_hit {
		const struct module *module;
		uint32_t number;
	} cache[1 << MODULE_MAP_CACHE_BITS];
};

void module_map_fini(struct module_map *map);
/* Writes each of a host's frames to `out` as frame_make() of the map's number for its module and
 * the address in the ELF file. A frame becomes 0 if its module is unknown, or the map is full. */
void module_map_translate(struct module_map *map, const struct host *host, const uint64_t *frames,
			  size_t count, uint64_t *out);
/* For the module number of a translated frame, from 1. */
struct module *module_map_get(const struct module_map *map, uint32_t number);

#endif
