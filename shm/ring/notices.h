/*
 * Notices are the host's warnings for the user. They travel in the ring, because we must not write
 * to the host's descriptors. Slots are filled once, in order, and the header's status counts them.
 */
#ifndef SHM_RING_NOTICES_H
#define SHM_RING_NOTICES_H

#include "shm/ring/layout.h"

#include <stdbool.h>

struct segment_writer;

/* Async-signal-safe. Truncates a text that is too long. Drops the text if it is a duplicate, or if
 * there is no free slot. */
void notices_write(struct segment_writer *writer, const char *text);

/* False while the slot is not filled, and for a ring that has no notices. */
bool notices_read(int ring_fd, uint32_t slot, char text[NOTICE_TEXT_BYTES + 1]);

#endif
