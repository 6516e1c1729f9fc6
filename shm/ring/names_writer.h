/* Writes the names of names_layout.h. Async-signal-safe, and never waits. */
#ifndef SHM_RING_NAMES_WRITER_H
#define SHM_RING_NAMES_WRITER_H

#include "shm/ring/names_layout.h"
#include "shm/ring/writer.h"

/* There is one for each process, and it outlives rings. All zeros is ready for use. */
struct names_writer {
	_Atomic uint64_t cursor;      /* high half: the next id; low half: the epoch's text bytes */
	_Atomic uint32_t last_bytes;  /* of text in the epoch before */
	_Atomic uint32_t first_epoch; /* of this ring */
	_Atomic uint32_t reserved_bytes[2];
	struct own_region *kept[2]; /* private copies of the tables; both NULL or neither */
};

/* Call before the first name in each ring. Earlier ids expire, unless `keeps_names` was set before.
 * Rings with a heap profile set it, because live heap samples outlast a fork or a stop. */
void names_begin_ring(struct names_writer *names, struct segment_writer *writer, bool keeps_names);
/* Never 0. */
uint32_t names_reserve(struct names_writer *names);
/* Does nothing for an id of another ring, or one whose table has been given to a later epoch. */
void names_define(struct names_writer *names, struct segment_writer *writer, uint32_t id,
		  const struct name_text *text);
/* Changes whenever ids cease to be current. */
uint32_t names_epoch(const struct names_writer *names);
bool names_is_current(const struct names_writer *names, uint32_t id);

#endif
