/* Reads the memory figures in captures and rings. */
#ifndef TOOLS_LIB_RECORDED_MEMORY_H
#define TOOLS_LIB_RECORDED_MEMORY_H

#include "shm/base/error.h"

#include <stdbool.h>

#include <jansson.h>

/* Each takes about 20 KiB as JSON. */
#define RECORDED_MAX_REPORTS 50000

/* Appends to `reports`, by time, those of the hosts that `request` chooses: each host's last, or
 * with `history` all. `paths` ends with NULL. */
int recorded_memory_read(char *const *paths, const json_t *request, bool history, json_t *reports,
			 struct error *error);

#endif
