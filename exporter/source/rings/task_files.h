/*
 * Keeps the wall stacks of a host that has changed its user. Such a process may still read
 * /proc/self/task/TID/syscall, which says where a thread waits, but may no longer open it. So an
 * exporter that runs as root opens those files and passes them to the host. That grants no new
 * right: the kernel checks each read, and lets a process see only its own threads.
 */
#ifndef EXPORTER_SOURCE_RINGS_TASK_FILES_H
#define EXPORTER_SOURCE_RINGS_TASK_FILES_H

#include "exporter/source/rings/ring.h"

/* All zeros is a new host's. */
struct task_files {
	uint64_t unreadable_count; /* the ring's counter, when files were last passed */
	uint64_t next_pass_ns;
	bool were_passed;
	bool falls_short; /* the host still lacks some, so the user should be warned */
};

/* After each poll. Passes the files if the host has met a thread that it can't read. */
void task_files_pass(struct task_files *files, const struct ring *ring);

#endif
