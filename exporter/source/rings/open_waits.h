/*
 * Follows the waits that a host's threads are still in, so that a window, a pull or a snapshot has
 * them up to its end.
 *
 * The host writes a long wait only about once a second. The time since its last record is emitted
 * here as an *advance*. When the thread's records for that time come, they repay it, and add only
 * what is new.
 */
#ifndef EXPORTER_SOURCE_RINGS_OPEN_WAITS_H
#define EXPORTER_SOURCE_RINGS_OPEN_WAITS_H

#include "exporter/source/rings/checkpoint.h"
#include "exporter/source/rings/ring.h"

/* All zeros has none. */
struct open_waits {
	struct waiting_thread *threads;
	bool has_changed; /* in what a checkpoint holds */
};

void open_waits_fini(struct open_waits *waits);
/* Takes over the advances of an earlier exporter. */
void open_waits_restore(struct open_waits *waits, const struct ring_progress *progress);
void open_waits_save(struct open_waits *waits, struct ring_progress *progress);

/* For each wall record, before it is emitted. Reduces its weight by what it repays. */
void open_waits_take_record(struct open_waits *waits, struct event *event);
/* For wall time that was lost, which may have been what was to repay an advance. Returns the part
 * of it that is new. */
uint64_t open_waits_take_loss(struct open_waits *waits, uint64_t weight_ns);
/* Emits each open wait up to now, or up to the host's end, which is `not_after_ns` at the latest.
 */
void open_waits_advance(struct open_waits *waits, struct ring *ring, uint64_t not_after_ns);

#endif
