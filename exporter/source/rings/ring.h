/*
 * An open ring and its process, as of the last poll. The files beside this one each read one part
 * of it (lanes, heap, memory figures, modules, notices), and emit their events through it. They
 * read its fields, and only ring.c writes them.
 */
#ifndef EXPORTER_SOURCE_RINGS_RING_H
#define EXPORTER_SOURCE_RINGS_RING_H

#include "exporter/model/event.h"
#include "exporter/source/proc/process.h"
#include "exporter/source/rings/record_clock.h"
#include "shm/ring/reader.h"

#define RING_MIN_POLL_NS UINT64_C(2000000)
#define RING_MAX_POLL_NS UINT64_C(500000000)
/* Two years, or 64 PiB. More than that in one poll is damage, and could overflow sums that other
 * hosts share. */
#define RING_MAX_STEP (UINT64_C(1) << 56)

/* The same for all the rings of a folder. */
struct ring_context {
	const char *folder; /* NULL when the rings are not in a folder that we serve */
	struct sinks sinks;
	const struct setting_pairs *default_tags; /* see struct host */
	bool wants_memory_figures;                /* even if no sink takes them */
	bool is_copy;      /* each ring is read once, beside the exporter that serves it */
	bool is_from_file; /* so neither a PID nor the present time says anything about a host */
	uint64_t last_serial;
};

/* What is known of a host's life, to date the events that carry no time. All on CLOCK_REALTIME. */
struct ring_times {
	uint64_t newest_record_ns;
	uint64_t polled_record_ns; /* the newest record at the end of the last poll */
	uint64_t reconciled_ns;    /* the last time that [unsampled] was emitted */
	uint64_t dumped_ns;        /* of jemalloc's last dump, or 0 */
	uint64_t alive_ns;         /* when a host that records its heap was last known to run */
	uint64_t found_alive_ns;   /* the last poll that found it running, or 0 */
	uint64_t found_ended_ns;   /* the first poll that found it ended, or 0 */
	bool saw_exit;
};

struct ring {
	struct ring_context *context;
	int fd;
	struct segment_reader *reader;
	const struct segment_identity *identity;
	struct process process;
	struct host host;

	struct reader_status status;
	bool ended;           /* and all its records have been read */
	uint64_t exit_cpu_ns; /* the CPU clock of its zombie, or 0 */
	uint64_t opened_ns;   /* CLOCK_BOOTTIME, the clock of a process's start */
	uint64_t polled_ns;   /* CLOCK_MONOTONIC */
	struct ring_times times;
};

/* Takes `fd`, and borrows `modules`. Errors are those of shm/ring/reader.h. */
int ring_open(struct ring *ring, int fd, struct ring_context *context,
	      struct module_table *modules);
/* For a host that we don't trust: its process is not to be inspected. */
void ring_confine(struct ring *ring);
/* For a second reader of the same ring: gives it what `original` knows of the host's life. */
void ring_share(struct ring *ring, const struct ring *original);
void ring_close(struct ring *ring);

/* Reads the host's state. `used_ns` becomes the CPU time that its profile must add up to, by the
 * process's own clock, or 0 when that can't be read. */
int ring_read_status(struct ring *ring, uint64_t *used_ns);
/* The times of a record and of jemalloc's last dump, which show that the host was alive then. */
void ring_note_record(struct ring *ring, uint64_t time_ns);
void ring_note_dump(struct ring *ring, uint64_t time_ns);
/* To be called after its lanes have been drained. */
void ring_note_drained(struct ring *ring);

/* The part of a reading of the process's CPU clock that belongs in the profile. */
uint64_t ring_cpu_since_base(const struct ring *ring, uint64_t cpu_ns);
/* The CPU time that its threads, and one that is just starting, may have used without records yet.
 */
uint64_t ring_cpu_slack_ns(const struct ring *ring);

/* For an ended ring. `has_successor`: a later ring of its process has been seen. */
enum host_ending ring_ending(const struct ring *ring, bool has_successor);
/* Whether its host is in the past: it has ended, or we read a file. */
bool ring_is_past(const struct ring *ring);
/* When the host ended, if we noticed soon afterwards. Otherwise 0. */
uint64_t ring_seen_end_ns(const struct ring *ring);
/* Now while the host runs. Afterwards, when we saw it end, or else last saw it run; or 0. */
uint64_t ring_last_alive_ns(const struct ring *ring);
uint64_t ring_age_ns(const struct ring *ring);

/* The timestamp for an event that has none: now, or for a past host its last sign of life. */
uint64_t ring_now_ns(const struct ring *ring);
/* Like ring_now_ns, but different at each call even in a capture's microseconds. A reading of the
 * heap is identified by its time. */
uint64_t ring_unique_now_ns(struct ring *ring);

/* Emits an event that needs only a kind. */
void ring_emit_state(const struct ring *ring, enum event_kind kind);
/* Emits [lost] weight, spread over the time since the last poll's newest record. An empty `event`
 * is left out. It needs no kind, host or times. */
void ring_emit_lost(const struct ring *ring, struct event event);
/* The same for [unsampled] weight, over the time since the last such event. That of
 * LANE_BEFORE_RING stands apart, at the ring's start. */
void ring_emit_unsampled(struct ring *ring, struct event event);
/* An EVENT_SAMPLE for the record, whose stack is kept in `stack`. It has no lane yet. */
struct event ring_sample_event(const struct ring *ring, const struct reader_record *record,
			       struct event_stack *stack);

#endif
