/* What reader.c shares with reader_lanes.c. */
#ifndef SHM_RING_READER_MAPPING_H
#define SHM_RING_READER_MAPPING_H

#include "shm/ring/reader.h"

struct segment_reader {
	const uint8_t *base;
	struct segment_geometry geometry;
	struct segment_identity identity;
};

/* Only `access` may touch the mapping. -EIO if the file shrinks under it. */
int reader_guarded(int (*access)(const struct segment_reader *reader, void *argument),
		   const struct segment_reader *reader, void *argument);

#endif
