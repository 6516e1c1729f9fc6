/* The files that this process offers an exporter that can't see them: the modules that it has
 * mapped, and its perf map. Raw system calls and a small stack. */
#ifndef COLLECTOR_CONTROL_OFFER_H
#define COLLECTOR_CONTROL_OFFER_H

#include "shm/ring/layout.h"

#include <stdbool.h>

/* The helper thread. Opens the modules that are new, so that they outlive their names. */
void offer_hold_new_modules(void);
/* The helper thread. Enters libraries in the module table before any sample has met them. */
void offer_look_for_libraries(void);
/* The helper thread, or a forked child. */
void offer_drop_files(void);

/* Sends the modules from number `first` on, and the perf map. Never waits. Only the helper thread
 * may say `from_held`; other threads open the files afresh. */
int offer_send(int socket_fd, const uint8_t id[SEGMENT_ID_BYTES], uint32_t first, bool from_held);

#endif
