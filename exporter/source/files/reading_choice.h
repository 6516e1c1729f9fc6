/*
 * A recording holds many readings of each process's live heap. This picks those that count within
 * a time range: for files the last, and for a server the last of each interval. A live run knows
 * that as it takes a reading, but a replay has to look ahead.
 */
#ifndef EXPORTER_SOURCE_FILES_READING_CHOICE_H
#define EXPORTER_SOURCE_FILES_READING_CHOICE_H

#include "exporter/base/interner.h"
#include "exporter/model/event.h"
#include "exporter/source/files/filter.h"

/* Set the first three fields, and zero the rest. map_fini() frees it. */
struct reading_choice {
	struct time_range range;
	uint64_t start_ns;    /* of the recording */
	uint64_t interval_ns; /* 0 without a server */
	MAP(uint64_t);        /* the latest time for each process and interval */
};

/* Show it every event of the recording first. */
void reading_choice_note(struct reading_choice *choice, const struct event *event);
/* The enum reading_role bits of the reading that the event is part of. A process that had ended
 * before the range has no final reading. */
unsigned reading_choice_roles(const struct reading_choice *choice, const struct event *event);
/* Numbers the intervals from 0. */
uint64_t reading_interval(uint64_t start_ns, uint64_t interval_ns, uint64_t time_ns);

#endif
