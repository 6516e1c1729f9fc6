/* Keeps open the code files that running hosts have mapped. A library's entry reaches the ring only
 * with its first sample. If the file was replaced by then, only root could still open the old one.
 */
#ifndef EXPORTER_SOURCE_MODULES_HELD_FILES_H
#define EXPORTER_SOURCE_MODULES_HELD_FILES_H

#include "exporter/base/memory.h"
#include "exporter/source/modules/offered_libraries.h"
#include "exporter/source/proc/process.h"

/* Holds each file once, however many hosts map it. All zeros is an empty pool. */
struct held_pool {
	struct held_file *files;
	struct offered_libraries *offered; /* borrowed; may be NULL */
	bool keeps_files; /* leaves copies in `folder_fd` for the next sidecar: see kept_files.h */
	int folder_fd;
};

struct held_mapping {
	uint64_t start;
	bool deleted;
	struct held_file *file;
};

/* The files of one host. Set the pool, and zero the rest. */
struct held_files {
	struct held_pool *pool;
	ARRAY(struct held_mapping);
	uint64_t library_kib;  /* at the last refresh */
	uint64_t refreshed_ns; /* CLOCK_MONOTONIC */
	uint64_t pause_ns;     /* until the next refresh, to bound their cost */
};

/* Call it as the exporter ends, before its rings are closed. */
void held_pool_leave_copies(const struct held_pool *pool);

void held_files_fini(struct held_files *held);
void held_files_refresh(struct held_files *held, const struct process *process);
/* Refreshes if the mappings seem to have changed. Returns false if it is too soon after the last
 * refresh to check. */
bool held_files_poll(struct held_files *held, const struct process *process);

/* Borrowed; -1 when the file is out of reach. */
int held_file_fd(const struct held_file *file);
const char *held_file_path(const struct held_file *file);

#endif
