/* Where other threads ask the draining thread for a snapshot. A process has one desk. */
#ifndef EXPORTER_SERVICE_SNAPSHOT_DESK_H
#define EXPORTER_SERVICE_SNAPSHOT_DESK_H

#include "exporter/service/captures.h"
#include "exporter/source/rings/ring_folder.h"

/* For the draining thread. The descriptor is readable when there is something to serve, or -1. */
int snapshot_desk_open(void);
void snapshot_desk_serve(struct ring_folder *rings, struct capture_stage *stage);
void snapshot_desk_close(void);

/* For any other. Waits until the empty file `fd` holds all that the rings do. -ESHUTDOWN while the
 * desk is not open. */
int snapshot_desk_ask(int fd);

#endif
