/* The source of a live run's events: every ring in one folder, from its first appearance to its
 * removal. For one thread. */
#ifndef EXPORTER_SOURCE_RINGS_RING_FOLDER_H
#define EXPORTER_SOURCE_RINGS_RING_FOLDER_H

#include "exporter/source/proc/process.h"
#include "exporter/source/rings/checkpoint.h"

struct ring_folder;

/* What a folder knows of one process. */
struct process_rings {
	bool has_open_ring;
	bool may_have_open_ring; /* one that names no PID namespace, or that is yet to be found */
	/* How far along its CPU clock its closed rings came, of the last COVERAGE_RECENT_ENDS.
	 * UINT64_MAX if it exited with one. */
	uint64_t reach_ns;
};

struct ring_folder_status {
	uint64_t seen;      /* rings, ever */
	uint64_t set_aside; /* as unreadable, ever */
	size_t running;
	uint64_t dead_bytes;     /* of the rings that are read to their end, and not yet removed */
	uint64_t unclosed_bytes; /* the part of those that ended in the open window */
	bool owner_stopped;      /* the newest ring of the session's owner ended by ringprof_stop */
	/* The user has been told why some process has no ring, so no other cause is to be guessed.
	 */
	bool has_explained_gap;
	uint64_t window_number; /* of the open window, from 1 */
	bool is_filling;        /* see ring_source_is_filling() */
};

/* `folder_fd`, `path` and `default_tags`, which may be NULL, are borrowed. `owner` may be 0. */
struct ring_folder *ring_folder_new(int folder_fd, const char *path, pid_t owner,
				    const struct setting_pairs *default_tags);
void ring_folder_free(struct ring_folder *folder);

/* Call these three before the first poll. A sidecar's hosts may be anybody's. */
void ring_folder_become_sidecar(struct ring_folder *folder);
/* For a caller that makes up what the rings leave out: see `may_guess` in exec_chain.h. */
void ring_folder_guess_execs(struct ring_folder *folder);
void ring_folder_restore(struct ring_folder *folder, const struct checkpoint *checkpoint);

/* Where its events go. The caller may change the list between calls. */
struct sinks *ring_folder_sinks(struct ring_folder *folder);
/* Whether to gather them even if no sink takes them. */
void ring_folder_want_memory_figures(struct ring_folder *folder, bool is_wanted);
const struct ring_folder_status *ring_folder_status(const struct ring_folder *folder);
/* Borrowed. NULL unless it is a sidecar's. */
struct sidecar_socket *ring_folder_socket(const struct ring_folder *folder);

/* Fills in one for each running host, and returns their count, which is at most the status's
 * `running`. Until that time on CLOCK_MONOTONIC, it first brings their memory figures up to date.
 */
size_t ring_folder_describe(const struct ring_folder *folder, uint64_t refresh_until_ns,
			    struct host_state *hosts);

/* Only the files in this folder look inside. */
struct ring_source;
typedef void ring_visitor(void *context, struct ring_source *source);
/* Calls back for each open ring. */
void ring_folder_visit(const struct ring_folder *folder, ring_visitor *visitor, void *context);

/* A file has appeared, or its writer has closed it. NULL: anything may have changed. */
void ring_folder_note_change(struct ring_folder *folder, const char *name);
/* Someone has removed the folder, and it has been made again under the same descriptor. */
void ring_folder_note_remade(struct ring_folder *folder);
void ring_folder_note_explained_gap(struct ring_folder *folder);

/* Opens new rings and reads those that are due. Returns when to call again, on CLOCK_MONOTONIC;
 * UINT64_MAX when only a change in the folder would give it work. */
uint64_t ring_folder_poll(struct ring_folder *folder);
/* Reads every open ring, whether or not it is due. */
void ring_folder_poll_all(struct ring_folder *folder);
/* Takes the files that hosts have passed, and reads no ring. For after the last window. */
void ring_folder_take_files(struct ring_folder *folder);
/* Reads every ring to its present end, and emits the CPU time that no record covers: `in_full`
 * when these hosts will not be read again. */
void ring_folder_catch_up(struct ring_folder *folder, bool in_full);
/* Emits a heap reading for each open ring. A finished ring has emitted its final one. */
void ring_folder_read_heaps(struct ring_folder *folder);

/* Reads every open ring, and emits the CPU time that no record covers so far. */
void ring_folder_reconcile(struct ring_folder *folder);
/* Shows `sink` the samples of each running host's live heap, without times, if `wants` says so. */
void ring_folder_peek_heaps(struct ring_folder *folder, const struct sink *sink,
			    bool (*wants)(void *sink_context, const struct host *host));
void ring_folder_save(const struct ring_folder *folder, struct checkpoint *checkpoint);
void ring_folder_begin_window(struct ring_folder *folder);
/* Removes the rings that ended in the windows up to this one. */
void ring_folder_remove_dead(struct ring_folder *folder, uint64_t window_number);

/* Whether a ring has ended paused or stopped. We can't tell how much time its host used since. */
bool ring_folder_has_chosen_gap(const struct ring_folder *folder);
/* At least the CPU time that the rings stand for, if they have just been read. UINT64_MAX when that
 * is unknown. */
uint64_t ring_folder_covered_ns(const struct ring_folder *folder);
/* `start_ns` is when the process started, on CLOCK_BOOTTIME. */
struct process_rings ring_folder_rings_of(const struct ring_folder *folder,
					  struct process_id process, uint64_t start_ns);
/* If the process makes a ring later, after an exec, that ring must not account for this time. */
void ring_folder_exclude_time(struct ring_folder *folder, struct process_id process,
			      uint64_t cpu_ns);
/* The folder soon forgets what was excluded. This keeps it for a process that still runs. */
void ring_folder_renew_exclusion(struct ring_folder *folder, struct process_id process,
				 uint64_t start_ns);

#endif
