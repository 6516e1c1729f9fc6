#include "exporter/source/rings/open_waits.h"
#include "exporter/base/buffer.h"
#include "exporter/base/hash_table.h"
#include "shm/base/clock.h"

#include <sys/param.h>

/* A host confirms its open waits, and writes each again, at most about two seconds apart. Past
 * this, the host is stopped, the clock was set, or the record that closed the wait is lost. */
#define STALE_NS (4 * NS_PER_SECOND)
/* More than a process can have, unless its ring is damaged. */
#define MAX_THREADS 100000

struct waiting_thread {
	UT_hash_handle hh;
	uint32_t tid;
	uint64_t recorded_ns; /* the end of its latest record. Lanes give them in any order */
	uint64_t advanced_ns; /* the end of its latest advance */
	uint64_t owed_ns;     /* of its advances, not yet repaid */

	/* Of the latest record. The rest is valid only if that is open. */
	bool is_open;
	uint8_t flags;
	uint16_t depth;
	struct buffer data; /* its frames, then its tags */
};

static void free_thread(struct waiting_thread *thread)
{
	buffer_fini(&thread->data);
	free(thread);
}

void open_waits_fini(struct open_waits *waits)
{
	HASH_DESTROY(waits->threads, free_thread);
}

/* NULL when there are too many. */
static struct waiting_thread *find_thread(struct open_waits *waits, uint32_t tid)
{
	struct waiting_thread *thread;

	HASH_FIND(hh, waits->threads, &tid, sizeof tid, thread);
	if (!thread && HASH_COUNT(waits->threads) < MAX_THREADS) {
		thread = MEMORY_NEW(waiting_thread, .tid = tid);
		HASH_ADD(hh, waits->threads, tid, sizeof tid, thread);
	}
	return thread;
}

void open_waits_restore(struct open_waits *waits, const struct ring_progress *progress)
{
	for (size_t i = 0; i < progress->advances.count; i++) {
		const struct wait_advance *advance = &progress->advances.items[i];
		struct waiting_thread *thread = find_thread(waits, (uint32_t)advance->tid);

		if (thread) {
			thread->advanced_ns = advance->end_ns;
			thread->owed_ns = advance->owed_ns;
		}
	}
}

void open_waits_save(struct open_waits *waits, struct ring_progress *progress)
{
	if (!waits->has_changed)
		return;
	waits->has_changed = false;
	progress->advances.count = 0;
	for (struct waiting_thread *thread = waits->threads; thread; thread = thread->hh.next)
		if (thread->owed_ns)
			*array_append(&progress->advances) = (struct wait_advance){
				thread->tid, thread->advanced_ns, thread->owed_ns};
}

static void repay(struct open_waits *waits, struct waiting_thread *thread, struct event *event)
{
	uint64_t start_ns = event->time_ns - MIN(event->weight, event->time_ns);

	if (!thread->owed_ns || start_ns >= thread->advanced_ns)
		return;

	uint64_t repaid_ns =
		MIN(thread->owed_ns, MIN(event->weight, thread->advanced_ns - start_ns));
	event->weight -= repaid_ns;
	thread->owed_ns -= repaid_ns;
	waits->has_changed = true;
}

void open_waits_take_record(struct open_waits *waits, struct event *event)
{
	struct event_stack *stack = event->stack;
	struct waiting_thread *thread = find_thread(waits, event->tid);
	bool is_open = stack->flags & RECORD_STILL_WAITING;

	stack->flags &= (uint8_t)~RECORD_STILL_WAITING;
	if (!thread)
		return;
	repay(waits, thread, event);
	/* A record of no length closes the wait whose time it has. */
	if (event->time_ns < thread->recorded_ns + is_open)
		return;
	thread->recorded_ns = event->time_ns;
	thread->is_open = is_open;
	if (!is_open)
		return;
	thread->flags = stack->flags;
	thread->depth = stack->depth;
	thread->data.size = 0;
	buffer_append(&thread->data, stack->frames, stack->depth * sizeof *stack->frames);
	buffer_append(&thread->data, event->tags, event->tag_bytes);
}

uint64_t open_waits_take_loss(struct open_waits *waits, uint64_t weight_ns)
{
	for (struct waiting_thread *thread = waits->threads; thread && weight_ns;
	     thread = thread->hh.next) {
		uint64_t repaid_ns = MIN(thread->owed_ns, weight_ns);

		thread->owed_ns -= repaid_ns;
		weight_ns -= repaid_ns;
		waits->has_changed = true;
	}
	return weight_ns;
}

static void emit_advance(struct waiting_thread *thread, struct ring *ring, uint64_t end_ns)
{
	uint64_t start_ns = MAX(thread->recorded_ns, thread->advanced_ns);
	size_t frame_bytes = thread->depth * sizeof(uint64_t);
	struct event_stack stack = {.flags = thread->flags,
				    .depth = thread->depth,
				    .frames = (const uint64_t *)thread->data.bytes};

	/* Less would round to nothing in a capture. */
	if (end_ns < start_ns + NS_PER_MS / 10)
		return;
	thread->advanced_ns = end_ns;
	thread->owed_ns += end_ns - start_ns;
	ring_note_record(ring, end_ns);
	sinks_emit(&ring->context->sinks,
		   &(struct event){.kind = EVENT_SAMPLE,
				   .type = PROFILE_WALL,
				   .host = &ring->host,
				   .since_ns = start_ns,
				   .time_ns = end_ns,
				   .lane = LANE_UNNUMBERED,
				   .size = {1, end_ns - start_ns},
				   .weight = end_ns - start_ns,
				   .tid = thread->tid,
				   .tag_bytes = (uint32_t)(thread->data.size - frame_bytes),
				   .tags = thread->data.bytes ? thread->data.bytes + frame_bytes
							      : NULL,
				   .stack = &stack});
}

void open_waits_advance(struct open_waits *waits, struct ring *ring, uint64_t not_after_ns)
{
	uint64_t confirmed_ns = ring->status.waits_confirmed_ns;
	uint64_t end_ns = confirmed_ns;
	struct waiting_thread *thread, *next;

	/* A host that ends in good order confirms its waits as it does so. */
	if (ring->status.state < SEGMENT_STOPPED)
		end_ns = MAX(end_ns, MIN(ring_last_alive_ns(ring), not_after_ns));
	/* A host that is stopped will write the rest itself when it runs again. */
	if (!ring->ended)
		end_ns = MIN(end_ns, confirmed_ns + STALE_NS);
	waits->has_changed |= waits->threads != NULL;
	HASH_ITER (hh, waits->threads, thread, next) {
		if (thread->is_open && thread->recorded_ns + STALE_NS >= confirmed_ns) {
			emit_advance(thread, ring, end_ns);
		} else if (MAX(thread->recorded_ns, thread->advanced_ns) + STALE_NS <
			   confirmed_ns) {
			HASH_DEL(waits->threads, thread);
			free_thread(thread);
		}
	}
}
