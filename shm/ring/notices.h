/*
 * Notices: what a host has to tell the user. They travel in the ring because no descriptor of the
 * host is ours to write to. Slots are filled once, in order, and the header's status counts them.
 */
#ifndef SHM_RING_NOTICES_H
#define SHM_RING_NOTICES_H

#include "shm/ring/layout.h"

#include <stdbool.h>

struct segment_writer;

/* Async-signal-safe. Cuts a text that is too long, and leaves out one that the ring has already or
 * has no slot for. */
void notices_write(struct segment_writer *writer, const char *text);

/* False while the slot is not filled, and for a ring that has no notices. */
bool notices_read(int ring_fd, uint32_t slot, char text[NOTICE_TEXT_BYTES + 1]);

#endif
