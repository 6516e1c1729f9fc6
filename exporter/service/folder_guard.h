/*
 * Watches the served folder, passes its changes on, and acts when someone removes it. The rings are
 * open, so running processes can still be profiled, but new ones need the folder back.
 */
#ifndef EXPORTER_SERVICE_FOLDER_GUARD_H
#define EXPORTER_SERVICE_FOLDER_GUARD_H

#include "exporter/service/flushes.h"
#include "exporter/service/service.h"
#include "exporter/source/rings/folder_watch.h"
#include "exporter/source/rings/ring_folder.h"

struct folder_guard;

/* All is borrowed. Call it before the rings' first poll, so that no change is missed. */
struct folder_guard *folder_guard_new(const struct service_config *config,
				      struct ring_folder *rings, struct flushes *flushes);

void folder_guard_free(struct folder_guard *guard);
const struct folder_watch *folder_guard_watch(const struct folder_guard *guard);
/* Whether the folder is gone, and was not made again. */
bool folder_guard_is_lost(const struct folder_guard *guard);

/* After each sleep. `is_readable` is about the watch's descriptor. With `is_stopping`, it checks
 * the folder even if the watch has reported nothing. */
void folder_guard_poll(struct folder_guard *guard, bool is_readable, bool is_stopping);

#endif
