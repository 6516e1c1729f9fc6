/* How much of their processes' CPU time the rings of a folder stand for, paused time included. */
#ifndef EXPORTER_SOURCE_RINGS_COVERAGE_H
#define EXPORTER_SOURCE_RINGS_COVERAGE_H

#include "exporter/source/rings/ring_source.h"

#define COVERAGE_RECENT_ENDS 1024

struct ring_folder;

/* All zeros is ready for use. */
struct ring_coverage {
	uint64_t closed_ns; /* the starts of all rings, and the rest of those that are closed */
	/* A host has chosen to go unprofiled, and we can't tell how much time it has used since. */
	bool has_chosen_gap;
	/* The user has been told why some process has no ring, or has given its ring up. */
	bool has_explained_gap;
	/* How far along its process's clock a closed ring came. By PID; a later one may take over.
	 */
	struct {
		pid_t pid;
		uint64_t reach_ns;
	} ends[COVERAGE_RECENT_ENDS];
};

/* The ring's start is booked from this reading of its process's clock on. */
void ring_coverage_note_start(struct ring_coverage *coverage, const struct host *host,
			      uint64_t from_ns);
void ring_coverage_note_close(struct ring_coverage *coverage, const struct host *host);

/* Never less than the rings stand for, if they have just been read. UINT64_MAX when unknown. */
uint64_t ring_coverage_total_ns(const struct ring_folder *folder);
/* The part of a process's CPU time, which is `cpu_ns` so far, that comes after its last ring. 0
 * also when it may have a ring that we can't match with it. */
uint64_t ring_coverage_lack_ns(struct ring_folder *folder, pid_t pid, uint64_t cpu_ns);
/* A ring that the process makes later, after an exec, is not to book this time as its start. */
void ring_coverage_leave_out(struct ring_folder *folder, pid_t pid, uint64_t cpu_ns);

#endif
