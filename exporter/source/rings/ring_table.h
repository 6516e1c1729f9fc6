/* The inside of a ring_folder, shared by the ring_*.c files alone. */
#ifndef EXPORTER_SOURCE_RINGS_RING_TABLE_H
#define EXPORTER_SOURCE_RINGS_RING_TABLE_H

#include "exporter/base/hash_table.h"
#include "exporter/source/rings/coverage.h"
#include "exporter/source/rings/exec_chain.h"
#include "exporter/source/rings/ring_folder.h"
#include "shm/session/refusal.h"

#include <urcu/list.h>

#define PROCESS_BUCKETS 1024

enum ring_state {
	RING_UNOPENED,
	RING_OPEN,
	RING_DEAD,      /* all of it is in windows */
	RING_SET_ASIDE, /* left where it is, for someone to look at */
};

struct ring {
	UT_hash_handle hh;
	struct cds_list_head link;
	struct cds_list_head open_link;    /* while open */
	struct cds_list_head process_link; /* while open */
	enum ring_state state;
	struct host *host; /* while open */
	struct host_progress progress;
	uint64_t listed_scan;
	/* The last scan before it was opened, or found to have ended. A scan can miss a file made
	 * while it runs, so only after the next are its neighbours in an exec chain sure to show.
	 */
	uint64_t changed_scan;
	uint64_t due_ns;
	uint64_t ended_ns;    /* when that was noticed, on CLOCK_MONOTONIC */
	uint64_t last_window; /* once dead */
	uint64_t disk_bytes;
	/* From its identity, for as long as an earlier ring of its heap may be unfinished. */
	uint32_t heap_lineage;
	uint64_t cpu_at_start_ns;
	char name[];
};

struct ring_folder {
	int fd;
	const char *path;
	pid_t owner;
	struct ring *by_name;
	struct cds_list_head rings;
	struct cds_list_head open_rings;
	struct cds_list_head by_process[PROCESS_BUCKETS];
	size_t set_aside_count;
	uint64_t next_scan_ns;
	uint64_t next_poll_ns;
	bool reported_unremovable;
	struct host_commons commons;
	struct exec_chains chains;
	struct ring_census census;
	struct ring_coverage coverage;
	uint64_t scans;
	bool wants_scan;
	bool reported_refusals[SESSION_REFUSAL_LIMIT]; /* by errno */
	uint64_t retry_ns; /* when to scan for rings that could not be opened or finished; or 0 */
};

struct ring *ring_table_find(const struct ring_folder *folder, const char *name);
/* Or finds it, if it is there. */
struct ring *ring_table_add(struct ring_folder *folder, const char *name);
/* Holds the open rings of this host's process, among others. */
struct cds_list_head *ring_table_bucket(struct ring_folder *folder, const struct host *host);
bool ring_table_is_owner(const struct ring_folder *folder, const struct host *host);
void ring_table_poll_due(struct ring_folder *folder, struct window *window);

void ring_open(struct ring_folder *folder, struct ring *ring, struct window *window);
void ring_poll(struct ring_folder *folder, struct ring *ring, struct window *window);
void ring_close(struct ring_folder *folder, struct ring *ring, enum ring_state state);
void ring_forget(struct ring_folder *folder, struct ring *ring);

void ring_scan(struct ring_folder *folder, struct window *window);
void ring_book_start(struct ring_folder *folder, struct ring *ring, struct window *window);
/* Until when an ended ring had better wait for the ring that an exec would bring; or 0. */
uint64_t ring_awaits_successor_ns(struct ring_folder *folder, const struct ring *ring);
void ring_finish(struct ring_folder *folder, struct ring *ring, struct window *window);

#endif
