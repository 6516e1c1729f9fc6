/*
 * Keeps the wall stacks of a host that has changed its user. Such a process may still read where
 * its threads wait, but may no longer open the files that say so. An exporter that runs as root
 * opens them, and hands them over. That lends no right: the kernel checks each read against the
 * reader, and lets it see only its own threads.
 */
#ifndef EXPORTER_SOURCE_RINGS_TASK_FILES_H
#define EXPORTER_SOURCE_RINGS_TASK_FILES_H

#include <stdbool.h>
#include <stdint.h>

struct host;

/* All zeros is a new host's. */
struct host_task_files {
	uint64_t unreadable_looks; /* the ring's counter, at the last loan */
	uint64_t next_loan_ns;
	bool was_lent;
	bool falls_short; /* so the user should hear of it */
};

/* After each poll. Lends the files if the host has met a thread that it can't read. */
void host_task_files_keep_up(struct host *host);

#endif
