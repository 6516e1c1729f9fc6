/* The source of one ring's events. It joins the readers of the ring's parts, and makes the host's
 * CPU profile add up to its CPU time. */
#ifndef EXPORTER_SOURCE_RINGS_RING_SOURCE_H
#define EXPORTER_SOURCE_RINGS_RING_SOURCE_H

#include "exporter/source/rings/checkpoint.h"
#include "exporter/source/rings/ring_dumps.h"
#include "exporter/source/rings/ring_modules.h"
#include "exporter/source/rings/ring_notices.h"

/* What all the rings of a folder share. All zeros is ready for use. */
struct ring_shared {
	struct ring_context context;
	struct module_files files;
	struct logged_notices notices;
	struct dump_warnings dump_warnings;
};

/* After its rings have been closed. It logs nothing: see dump_warnings_finish(). */
void ring_shared_fini(struct ring_shared *shared);

struct ring_source;

/* Takes `fd`, or passes it on if it is -errno. Other errors are those of shm/ring/reader.h.
 * `shared` and `progress` are borrowed. */
int ring_source_open(int fd, struct ring_shared *shared, struct ring_progress *progress,
		     struct ring_source **out);
/* Gives a second reader of the same ring what the original has learned from outside the ring. */
void ring_source_share(struct ring_source *source, const struct ring_source *original);
void ring_source_close(struct ring_source *source);
const struct ring *ring_source_ring(const struct ring_source *source);
const struct ring_totals *ring_source_totals(const struct ring_source *source);
/* For the files that its host passes. */
struct ring_modules *ring_source_modules(struct ring_source *source);

/* Emits what is new. After an error the ring is of no further use. */
int ring_source_poll(struct ring_source *source);
/* Within how long the next poll should come. */
uint64_t ring_source_poll_interval_ns(const struct ring_source *source);
/* Makes that interval the shortest. It then grows again. */
void ring_source_hurry(struct ring_source *source);
/* Whether the open window holds so much of a lane that the host will soon overwrite it. */
bool ring_source_is_filling(const struct ring_source *source);
/* Starts that count again. */
void ring_source_begin_window(struct ring_source *source);

/* Emits the CPU time from before the ring was made, as [unsampled]. An earlier ring of the process
 * has covered its clock up to `covered_ns`. Only the first call counts. */
void ring_source_account_for_start(struct ring_source *source, uint64_t covered_ns);
/* Emits the CPU time that no record covers, as [unsampled]. Unless `in_full`, it leaves out as much
 * as records may still be on their way for. */
void ring_source_reconcile(struct ring_source *source, bool in_full);
/* Emits the waits that its threads are still in, up to now or to the host's end. That end came by
 * `not_after_ns`. */
void ring_source_advance_waits(struct ring_source *source, uint64_t not_after_ns);
/* For the last ring of a process that has ended: adds the CPU time that it used in dying. */
void ring_source_account_for_exit(struct ring_source *source);
/* The reading of the process's CPU clock up to which events have been emitted. */
uint64_t ring_source_covered_ns(const struct ring_source *source);

/* Emits the heap reading for an interval's end, unless the last one has been emitted. */
void ring_source_read_heap(struct ring_source *source);
/* Gives the samples of a heap reading to this sink alone, without times. */
void ring_source_peek_heap(struct ring_source *source, const struct sink *sink);
/* Emits the host's last heap reading, which is empty if `is_gone`. Only the first call counts. */
void ring_source_read_final_heap(struct ring_source *source, bool is_gone);
void ring_source_emit_end(struct ring_source *source, enum host_ending ending);

/* With `refreshes`, it first brings the memory figures up to date. */
void ring_source_describe(struct ring_source *source, bool refreshes, struct host_state *state);

#endif
