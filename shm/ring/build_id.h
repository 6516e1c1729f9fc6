/* Reads an ELF file's build id. It does not use libelf, which we run only where a crash does no
 * harm. Safe in a host, even in a handler. */
#ifndef SHM_RING_BUILD_ID_H
#define SHM_RING_BUILD_ID_H

#include "shm/ring/layout.h"

/* Returns the size, cut to MODULE_BUILD_ID_BYTES, or 0 when the file shows none. */
size_t build_id_read(int fd, uint8_t id[MODULE_BUILD_ID_BYTES]);

#endif
