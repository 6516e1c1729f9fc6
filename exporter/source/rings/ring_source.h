/* One ring, and the process behind it, read into windows. */
#ifndef EXPORTER_SOURCE_RINGS_RING_SOURCE_H
#define EXPORTER_SOURCE_RINGS_RING_SOURCE_H

#include "exporter/model/window.h"
#include "exporter/source/modules/module_catalog.h"
#include "exporter/source/rings/cpu_accounting.h"
#include "exporter/source/rings/host_tap.h"
#include "exporter/source/rings/record_clock.h"
#include "exporter/source/rings/ring_dumps.h"
#include "exporter/source/rings/ring_heap.h"
#include "exporter/source/rings/ring_memory.h"
#include "exporter/source/rings/ring_modules.h"
#include "exporter/source/rings/ring_notices.h"
#include "exporter/source/rings/task_files.h"

#define HOST_MIN_POLL_NS UINT64_C(2000000)
#define HOST_MAX_POLL_NS UINT64_C(500000000)

/* How much of a ring is in windows. Plain data: with its cursors, all that a checkpoint needs. */
struct host_totals {
	uint8_t id[SEGMENT_ID_BYTES];
	struct ledger ledger;
	struct tap_totals
		dropped[PROFILE_INUSE]; /* the ring's counters, as far as they were booked */
	uint64_t unsampled_ns;          /* all that was booked so, but for the start */
	struct dump_amount dumped;      /* the allocations that were booked from jemalloc's dumps */
	uint16_t start_booked;          /* the CPU time from before the ring was made */
	uint16_t end_booked;            /* what it had in use at its end */
	uint32_t lanes;
};

/* It outlives the host's reader. All zeros is the beginning of any ring. */
struct host_progress {
	struct host_totals totals;
	struct lane_cursor *cursors; /* totals.lanes of them */
};

/* What all hosts share. All zeros is ready for use. */
struct host_commons {
	const char *folder; /* NULL when the rings are not in a folder that we serve */
	struct module_catalog catalog;
	struct held_pool held_pool;
	struct sidecar sidecar;
	struct profile_values no_lane; /* of [lost] CPU time, what hosts found no free lane for */
	const struct host_tap *tap;    /* may be NULL */
	struct said_notices said;
	struct dump_remarks dump_remarks;
	bool is_copy; /* each ring is read once, as it is now */
};

struct host {
	struct host_commons *commons;
	struct host_progress *progress;
	int fd;
	struct segment_reader *reader;
	const struct segment_identity *identity;
	struct reader_status status; /* at the last poll */
	bool ended;                  /* and all its records have been read */
	uint64_t poll_interval_ns;   /* within which the next poll should come */

	struct process process;
	struct source source;
	struct held_files held;
	struct host_offers offers;
	struct host_task_files task_files;
	struct host_dump dump;
	struct host_memory memory;
	struct tap_clock tap_clock;
	struct record_clock record_clock;
	uint64_t snapshot_due_ns; /* CLOCK_MONOTONIC: the next interim snapshot of its heap */
	uint32_t modules_loaded;  /* all numbers below this */
	uint32_t notices_read;
	uint64_t asked_at_cpu_ns; /* its CPU clock when a request was first seen waiting, or 0 */
	bool ignores_request;
	uint64_t polled_ns;          /* CLOCK_MONOTONIC */
	uint64_t held_at_cpu_ns;     /* the ledger's target when `held` was last up to date */
	uint64_t exit_cpu_ns;        /* the clock of its zombie, or 0 */
	uint64_t window_serial;      /* of the window that the last poll went into */
	uint64_t *window_lane_bytes; /* how much of each lane is in that window */
	size_t window_lane_capacity;
	uint64_t unreleased_bytes; /* read from the lanes, and still in our resident set */
};

/* Errors are those of shm/ring/reader.h. `commons` and `progress` are borrowed. */
int host_open(int folder_fd, const char *name, struct host_commons *commons,
	      struct host_progress *progress, struct host **out);
/* A second reader of the same ring, which works even if the file has been removed. */
int host_open_again(const struct host *host, struct host_commons *commons,
		    struct host_progress *progress, struct host **out);
void host_close(struct host *host);

bool host_records(const struct host *host, enum profile_type type);
/* For an ended host. `has_successor`: a later ring of its process has been seen. */
enum host_ending host_ending(const struct host *host, bool has_successor);

/* Reads what is new. After an error the ring is of no further use. */
int host_poll(struct host *host, struct window *window);
/* Books the CPU time before the ring was made, beyond what a predecessor covered. Once. */
void host_book_start(struct host *host, struct window *window, uint64_t covered_ns);
/* Books what the records leave uncovered: all of it, or only what can't be merely in flight. */
void host_settle(struct host *host, struct window *window, bool in_full);
/* For an ended host whose ring was its process's last: what the process used in dying is its. */
void host_claim_exit(struct host *host);
/* The reading of the process's CPU clock up to which it is in windows. */
uint64_t host_covered_ns(const struct host *host);

#endif
