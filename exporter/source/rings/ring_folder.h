/* The read stage: every ring in one folder, from its first sight to its removal. One thread. */
#ifndef EXPORTER_SOURCE_RINGS_RING_FOLDER_H
#define EXPORTER_SOURCE_RINGS_RING_FOLDER_H

#include "exporter/source/rings/checkpoint.h"

struct ring_folder;

struct ring_census {
	uint64_t seen;      /* ever */
	uint64_t set_aside; /* ever */
	size_t live;
	uint64_t dead_bytes;     /* of the rings that are read to their end, and not yet removed */
	uint64_t unclosed_bytes; /* the part of those that ended in the open window */
	bool owner_stopped;      /* the newest ring of the session's owner ended by ringprof_stop */
};

/* `folder_fd` and `path` are borrowed. `owner` may be 0. */
struct ring_folder *ring_folder_new(int folder_fd, const char *path, pid_t owner);
void ring_folder_free(struct ring_folder *folder);
/* Someone has removed the folder, and it has been made again under the same descriptor. */
void ring_folder_was_restored(struct ring_folder *folder);
/* The user has been told why some processes get no ring, so no other cause is to be guessed. */
void ring_folder_explain_gap(struct ring_folder *folder);
const struct ring_census *ring_folder_census(const struct ring_folder *folder);

/* Before the first poll: the folder is no session's, and its hosts may be anybody's. */
void ring_folder_become_sidecar(struct ring_folder *folder);
/* Borrowed. NULL unless it is a sidecar's. */
struct host_calls *ring_folder_calls(const struct ring_folder *folder);
/* Takes what hosts have sent; polling does too. `window` is NULL once no more will be shipped. */
void ring_folder_take_calls(struct ring_folder *folder, struct window *window);

/* Before the first poll. `tap` is borrowed, and may be NULL. */
void ring_folder_set_tap(struct ring_folder *folder, const struct host_tap *tap);
typedef void ring_visitor(void *context, struct host *host, int folder_fd, const char *name);
/* Calls back for each open ring. */
void ring_folder_visit(const struct ring_folder *folder, ring_visitor *visitor, void *context);

/* Before the first poll: carries on from where an earlier exporter was. */
void ring_folder_restore(struct ring_folder *folder, const struct checkpoint *checkpoint);
void ring_folder_save(const struct ring_folder *folder, struct checkpoint *checkpoint);

/* News of a file that came, or whose writer closed it. NULL: anything may have changed. */
void ring_folder_notice(struct ring_folder *folder, const char *name);
/* Takes on new rings and reads those that are due. Returns when to call again, on CLOCK_MONOTONIC;
 * UINT64_MAX when only news would give it work. */
uint64_t ring_folder_poll(struct ring_folder *folder, struct window *window);
/* Reads every open ring, whether or not it is due. */
void ring_folder_read_all(struct ring_folder *folder, struct window *window);
const struct host_commons *ring_folder_commons(const struct ring_folder *folder);
/* Reads every ring to its present end, and books the CPU time that no record covers: `in_full`
 * when these hosts will not be read again. */
void ring_folder_complete(struct ring_folder *folder, struct window *window, bool in_full);
/* Adds what the open rings have in use now. That of a finished one is in the window of its end. */
void ring_folder_read_inuse(struct ring_folder *folder, struct window *window);
/* Removes the rings that ended in the windows up to this one. */
void ring_folder_remove_dead(struct ring_folder *folder, uint64_t window_serial);

#endif
