/*
 * Descriptors for the code that live hosts have mapped. A library's entry reaches the ring only
 * with its first sample. If the file was replaced by then, only root could still open the old one.
 */
#ifndef EXPORTER_SOURCE_MODULES_HELD_FILES_H
#define EXPORTER_SOURCE_MODULES_HELD_FILES_H

#include "exporter/source/modules/offered_libraries.h"
#include "exporter/source/proc/process.h"

/* Holds each file once, however many hosts map it. All zeros is an empty pool. */
struct held_pool {
	struct held_file *files;
	struct offered_libraries *offered; /* borrowed; may be NULL */
	bool keeps_files; /* in this folder, from one sidecar to the next: see kept_files.h */
	int folder_fd;
};

struct held_mapping {
	uint64_t start;
	bool deleted;
	struct held_file *file;
};

/* One host's. All zeros but for the pool is empty. */
struct held_files {
	struct held_pool *pool;
	struct held_mapping *mappings;
	size_t count;
	size_t capacity;
	uint64_t library_kib;  /* at the last refresh */
	uint64_t refreshed_ns; /* CLOCK_MONOTONIC */
	uint64_t pause_ns;     /* after which another refresh is affordable */
};

/* As the exporter ends, before its hosts are closed. */
void held_pool_leave_copies(const struct held_pool *pool);

void held_files_fini(struct held_files *held);
void held_files_refresh(struct held_files *held, const struct process *process);
/* Refreshes if the mappings seem to have changed, and the cost stays a trifle. Returns false when
 * it put that off. */
bool held_files_keep_up(struct held_files *held, const struct process *process);

/* Borrowed; -1 when the file is out of reach. */
int held_file_fd(const struct held_file *file);
const char *held_file_path(const struct held_file *file);

#endif
