/* The memory figures in captures and rings. */
#ifndef TOOLS_COMMAND_MEMORY_RECORDED_H
#define TOOLS_COMMAND_MEMORY_RECORDED_H

#include "shm/base/error.h"

#include <stdbool.h>

#include <jansson.h>

/* At some 20 KiB each as JSON. */
#define RECORDED_MAX_REPORTS 50000

/* Appends to `reports`, by time, those of the hosts that `request` chooses: each host's last, or
 * with `history` all. `paths` ends with NULL. */
int recorded_memory_read(char *const *paths, const json_t *request, bool history, json_t *reports,
			 struct error *error);

#endif
