/*
 * What a symbol service remembers about each ELF file that it has met: its downloaded debug files,
 * which worker process has it open, and whether reading it has failed. Any thread.
 */
#ifndef EXPORTER_SYMBOLIZE_KNOWN_FILES_H
#define EXPORTER_SYMBOLIZE_KNOWN_FILES_H

#include "exporter/symbolize/downloads.h"
#include "exporter/symbolize/worker_pool.h"

struct known_files;
struct known_file;

struct known_files *known_files_new(void);
void known_files_free(struct known_files *files);

/* The entry for the module's file, which is open as `fd` unless that is -1. It stays in the table
 * until it is released. NULL when nothing identifies the file, so that no answer can be trusted. */
struct known_file *known_files_acquire(struct known_files *files, const struct module *module,
				       int fd);
void known_file_release(struct known_file *file);

/* Fills in the request's version, depth, build id, downloads and `is_confined`. Returns which
 * worker process should get it. `client` identifies the symbolizer that asks. */
struct worker_affinity known_file_describe(struct known_file *file, uint64_t client,
					   struct lookup_request *request);
/* Records that a worker process has opened the file for this request. */
void known_file_note_opened(struct known_file *file, const struct lookup_request *request,
			    const struct lookup_status *status, struct worker_affinity opener);
/* Takes the debug file that was missing, if it has been downloaded. That changes the file's
 * version. Returns the current version. May wait, as downloads_fetch does. */
uint64_t known_file_fetch_missing(struct known_file *file, struct downloads *downloads,
				  struct download_waiter *waiter);
/* After a crash or hang: less of the file is read for this client from now on. Other clients keep
 * their depth, because their addresses may never touch the part that is damaged or slow. */
void known_file_reduce_depth(struct known_file *file, uint64_t client);

#endif
