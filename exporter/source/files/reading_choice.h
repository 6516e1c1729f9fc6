/*
 * A recording holds many snapshots of what each process had in use. This picks those that count:
 * for a file the last, and for a server the last of each interval.
 */
#ifndef EXPORTER_SOURCE_FILES_READING_CHOICE_H
#define EXPORTER_SOURCE_FILES_READING_CHOICE_H

#include "exporter/capture/sample_decoder.h"

/* Set the first four fields, and zero the rest. */
struct snapshots {
	uint64_t from_ns; /* the span of the replay */
	uint64_t to_ns;
	uint64_t start_ns;    /* of the recording */
	uint64_t interval_ns; /* 0 without a server */
	struct interner keys;
	uint64_t *times_ns; /* by key id */
	size_t capacity;
};

enum snapshot_role {
	SNAPSHOT_LAST =
		1 << 0, /* by the span's end, of a process that had not ended by its start */
	SNAPSHOT_LAST_OF_INTERVAL = 1 << 1,
};

void snapshots_fini(struct snapshots *snapshots);
/* To be shown every event first. */
void snapshots_note(struct snapshots *snapshots, const struct decoded_event *event);
/* The roles of the snapshot that the event is part of. */
unsigned snapshots_roles(const struct snapshots *snapshots, const struct decoded_event *event);
/* Numbers the intervals from 0. */
uint64_t snapshots_interval(uint64_t start_ns, uint64_t interval_ns, uint64_t time_ns);

#endif
