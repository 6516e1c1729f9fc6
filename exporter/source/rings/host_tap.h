/* Tells a listener all that a host puts into windows, so that it can be put there again later. */
#ifndef EXPORTER_SOURCE_RINGS_HOST_TAP_H
#define EXPORTER_SOURCE_RINGS_HOST_TAP_H

#include "exporter/model/host.h"
#include "shm/memory/reading.h"
#include "shm/ring/reader.h"

/* What a host books outside its lanes is numbered as if it came from these. Stored in captures. */
enum tap_lane {
	TAP_LANE_DROPPED = SEGMENT_MAX_LANES,
	TAP_LANE_UNSAMPLED, /* its records are nanoseconds */
	TAP_LANE_START,
	TAP_LANE_UNNUMBERED,
	TAP_LANE_DROPPED_WALL,
	TAP_LANE_DROPPED_ALLOC,
	TAP_LANE_INUSE, /* starts over with each snapshot */
	TAP_LANE_END,
};

enum tap_kind {
	TAP_RECORD,
	TAP_LOST,
	TAP_UNSAMPLED,
	TAP_END,
	TAP_SNAPSHOT, /* the events in use with this time, which came before, are all that is live
		       */
	TAP_CAVEAT,   /* before a snapshot, or in place of one. `since_ns` is when the heap was read
		       */
};

/* A TAP_CAVEAT has these in `before.records`. Stored in captures. */
enum tap_caveat {
	CAVEAT_UNDATED = 1 << 0, /* the heap is that of the ring's end, which may be much later */
	CAVEAT_DUMPED = 1 << 1,  /* allocations are known only from the first snapshot on */
	CAVEAT_NO_ALLOCATIONS = 1 << 2,
};

/* The lane of a TAP_SNAPSHOT that was taken between those that a server gets. */
#define TAP_LANE_INTERIM TAP_LANE_UNNUMBERED

/* Stored in captures. */
enum host_ending {
	ENDING_NONE,
	ENDING_EXITED,
	ENDING_STOPPED,
	ENDING_EXECUTED,
	ENDING_KILLED,
	ENDING_COUNT,
};

/* A lane's running totals. They are the same for every reader of a ring, which tells a record that
 * was read twice from two that are alike. */
struct tap_totals {
	uint64_t records;
	uint64_t weight;
};

struct tap_event {
	enum tap_kind kind;
	enum profile_type type;
	uint32_t lane;
	struct tap_totals before;
	struct tap_totals size;
	uint64_t booked_weight; /* what the ledger let into the window */
	uint64_t since_ns;      /* CLOCK_REALTIME: the stretch in which it happened */
	uint64_t time_ns;
	uint64_t period_ns;
	enum host_ending ending;
	uint32_t exit_status;
};

struct host;

struct host_tap {
	/* `record` is NULL but for TAP_RECORD. */
	void (*event)(void *context, struct source *source, const struct tap_event *event,
		      const struct reader_record *record);
	/* A ring is read to its end, and still in its folder. May be NULL. */
	void (*ended)(void *context, const struct host *host, int folder_fd, const char *name,
		      enum host_ending ending);
	void *context;
	/* A new reading of memory figures. May be NULL. */
	void (*memory)(void *context, const struct segment_identity *identity,
		       const struct memory_reading *reading);
	bool wants_interim_snapshots;
};

/* One host's, for dating what carries no time of its own. All zeros is its beginning. */
struct tap_clock {
	uint64_t newest_record_ns;
	uint64_t polled_ns; /* the newest record at the end of the last poll */
	uint64_t settled_ns;
	uint64_t alive_ns;       /* the last that is known of a host that records its heap */
	uint64_t found_ended_ns; /* the first poll that found it ended, or 0 */
	bool saw_exit;
	bool stopped; /* the present is not the host's: it is read from a file */
};

/* When something that is found now is to have happened. Later each time, also to a capture's grain.
 */
uint64_t host_tap_moment(struct host *host);
/* The end of an ended host that was seen soon after it. Otherwise 0. */
uint64_t host_tap_seen_end_ns(const struct host *host);
/* After each poll. */
void host_tap_polled(struct host *host);

/* These three do nothing when the host's commons have no tap. `event` needs no period. */
void host_tap_send(struct host *host, const struct tap_event *event,
		   const struct reader_record *record);
void host_tap_record(struct host *host, uint32_t lane, const struct reader_record *record,
		     uint64_t booked_weight);
/* `event` needs no times. */
void host_tap_booking(struct host *host, struct tap_event event);
/* Only with a tap. */
void host_tap_end(struct host *host, int folder_fd, const char *name, enum host_ending ending);

#endif
