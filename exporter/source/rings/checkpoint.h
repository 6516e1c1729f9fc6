/*
 * How far each ring had been read when a window closed. The next exporter reads on from there, so
 * no sample is left out or goes into two windows.
 */
#ifndef EXPORTER_SOURCE_RINGS_CHECKPOINT_H
#define EXPORTER_SOURCE_RINGS_CHECKPOINT_H

#include "exporter/source/rings/ring_source.h"

#define CHECKPOINT_NAME "checkpoint"
#define CHECKPOINT_MAGIC "RPCHECK2" /* changes with the layout */

struct checkpoint_summary {
	uint64_t window_end_ns;
	/* Of the windows handed on since an exporter last ended in good order. */
	uint64_t weights[PROFILE_TYPE_COUNT];
};

/* All zeros is empty. */
struct checkpoint {
	struct checkpoint_summary summary;
	uint8_t *rings;
	size_t size;
	size_t capacity;
};

bool checkpoint_summary_has_weight(const struct checkpoint_summary *summary);

void checkpoint_fini(struct checkpoint *checkpoint);
void checkpoint_add(struct checkpoint *checkpoint, const char *name,
		    const struct host_progress *progress);
/* Reads the ring at *offset, from 0, and steps past it. The caller frees progress->cursors. */
bool checkpoint_next(const struct checkpoint *checkpoint, size_t *offset, const char **name,
		     struct host_progress *progress);

/* On failure it leaves a damaged checkpoint rather than an old one. */
int checkpoint_save(const struct checkpoint *checkpoint, int folder_fd);
/* -ENOENT when there is none. After another error, nobody knows what was sent. */
int checkpoint_load(struct checkpoint *checkpoint, int folder_fd);

#endif
