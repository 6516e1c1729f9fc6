/*
 * Lets ordinary threads into the ring's table of open spans. recording_enter() would cost them a
 * system call and a contended counter, where a span may cost 50 ns in all. So each thread sets a
 * flag of its own, and a stop waits until no flag is set.
 */
#ifndef COLLECTOR_SPANS_TABLE_H
#define COLLECTOR_SPANS_TABLE_H

#include "collector/base/kernel.h"
#include "collector/base/process.h"
#include "collector/sampling/recording.h"

struct span_table_access {
	struct thread *thread;
	struct span_slots slots; /* empty when there is no table */
	uint64_t mask;           /* to restore, or 0 */
};

/* `thread` is the caller. Accesses do not nest. */
static inline __attribute__((always_inline)) struct span_table_access
span_table_enter(struct thread *thread)
{
	struct span_table_access access = {.thread = thread};

	/* Relaxed, with no fence but the compiler's: span_table_close() gives the store time to
	 * arrive. */
	atomic_store_explicit(&thread->spans.is_in_table, true, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	if (__builtin_expect(!process_has_our_mappings(), 0))
		return access;
	access.slots = recording_span_slots();

	uint64_t mask = atomic_load_explicit(&thread->known_mask, memory_order_relaxed);
	/* If the ring's file has been truncated, the fault must be able to reach our handler. */
	if (__builtin_expect(mask & SIGNAL_BIT(SIGBUS), 0) && access.slots.count)
		access.mask = kernel_block_signals() | SIGNAL_BIT(SIGKILL);
	return access;
}

static inline __attribute__((always_inline)) void
span_table_leave(const struct span_table_access *access)
{
	if (__builtin_expect(access->mask != 0, 0))
		kernel_change_mask(SIG_SETMASK, access->mask);
	/* Release: our use of the table before it is unmapped. Partner: span_table_close(). */
	atomic_store_explicit(&access->thread->spans.is_in_table, false, memory_order_release);
}

static inline bool span_table_take_slot(struct span_slot *slot, uint64_t expected_ns)
{
	/* Acquire: the slot's last span is done with it. Partner: span_end(). */
	return atomic_compare_exchange_strong_explicit(&slot->start_ns, &expected_ns,
						       SPAN_SLOT_BUSY, memory_order_acquire,
						       memory_order_relaxed);
}

/* Marks some slot as busy and returns its number, or 0 if none is to be had. It makes or enlarges
 * the table if need be, and then updates `access`. */
__attribute__((cold)) uint32_t span_table_search(struct span_table_access *access, uint64_t now_ns);

/* Under the lock, for each new ring. The table is made when a span first needs it. */
void span_table_open(void);
/* Under the lock, before the ring is closed. */
void span_table_close(void);

#endif
