#include "exporter/model/module_map.h"

#define MAX_MODULES UINT16_MAX

void module_map_fini(struct module_map *map)
{
	for (uint32_t number = 1; number <= map->modules.count; number++)
		module_release(module_map_get(map, number));
	interner_fini(&map->modules);
	*map = (struct module_map){0};
}

struct module *module_map_get(const struct module_map *map, uint32_t number)
{
	return *(struct module *const *)interner_key(&map->modules, number - 1, NULL);
}

/* Returns 0 when the map is full. */
static uint32_t number_of(struct module_map *map, struct module *module)
{
	struct module_map_hit *hit = &map->cache[(uintptr_t)module * UINT64_C(0x9e3779b97f4a7c15) >>
						 (64 - MODULE_MAP_CACHE_BITS)];
	uint32_t index;

	if (hit->module == module)
		return hit->number;
	if (!interner_find(&map->modules, &module, sizeof(struct module *), &index)) {
		if (map->modules.count == MAX_MODULES)
			return 0;
		index = interner_add(&map->modules, &module, sizeof(struct module *));
		module_retain(module);
	}
	*hit = (struct module_map_hit){module, index + 1};
	return hit->number;
}

void module_map_translate(struct module_map *map, const struct host *host, const uint64_t *frames,
			  size_t count, uint64_t *out)
{
	uint32_t host_number = UINT32_MAX;
	uint32_t number = 0;
	uint64_t bias = 0;

	for (size_t i = 0; i < count; i++) {
		if (frame_module(frames[i]) != host_number) {
			host_number = frame_module(frames[i]);

			const struct loaded_module *loaded =
				module_table_find(host->modules, host_number);
			number = loaded ? number_of(map, loaded->module) : 0;
			bias = loaded ? loaded->bias : 0;
		}
		out[i] = number ? frame_make(number, frame_address(frames[i]) - bias) : 0;
	}
}
