/* The ring that this process writes to, and the settings for taking samples. Changed only under the
 * lock, while no thread has a timer. */
#ifndef COLLECTOR_SAMPLING_RECORDING_H
#define COLLECTOR_SAMPLING_RECORDING_H

#include "collector/sampling/observer.h"
#include "collector/tags/span_refs.h"
#include "shm/ring/names_writer.h"

#include <limits.h>

struct recording_plan {
	uint64_t period_ns;
	uint32_t lane_capacity;
	uint32_t live_bytes; /* 0 for no live table */
	bool has_dumps;
	struct segment_identity identity; /* the fields that settings give */
	char folder[PATH_MAX];
};

struct recording {
	uint8_t id[SEGMENT_ID_BYTES];
	uint64_t period_ns;   /* one second over the rate */
	uint64_t interval_ns; /* the timers' real period, which is at least a millisecond */
	enum unwinder_kind unwinder;
	uint32_t max_depth;
	uint32_t profiles;                     /* enum segment_profile */
	const struct timer_observer *observer; /* may be NULL */
	bool needs_timers;                     /* a sampler that is on uses the ticks */
	bool needs_perf_events;                /* the rate is above the kernel's tick */
	bool wants_thread_name;
	bool needs_helper; /* for memory figures or dumps, even after the first thread has ended */
	bool wants_native_frames;
	/* The timers run only to check for requests: see serve_request. */
	bool discards_ticks;
	/* Serves a request from the ring, in a host without the helper thread; otherwise NULL. Runs
	 * in a tick or a sampled allocation, and may take the lock. */
	void (*serve_request)(void);
	_Atomic bool is_open;
	_Atomic uint32_t wanted_lanes;
	_Atomic bool misses_time; /* see recording_take_missing_time */
	_Atomic uint64_t last_clock_check_ns;
	_Atomic uint32_t users; /* between recording_enter and recording_leave */
	/* The table of open spans; NULL and 0 until the first span. See collector/spans/table.h. */
	struct span_slot *_Atomic span_slots;
	_Atomic uint32_t span_slot_count;
	struct names_writer names;
	struct segment_writer writer; /* last, since only its beginning is hot */
};

extern struct recording recording;

/* The profile covers the process's CPU clock from `cpu_at_start_ns` on. */
int recording_open(const struct recording_plan *plan, uint64_t cpu_at_start_ns, uint32_t lanes);
void recording_close(void);
/* Closes without unmapping: in a forked child the ring isn't mapped, and after a stop a handler
 * may be stuck inside. */
void recording_forget(void);

static inline bool recording_is_open(void)
{
	return atomic_load(&recording.is_open);
}

/* Safe anywhere, and they nest. All use of the ring must lie between these two, except in a timer's
 * handler or under the lock. If this process has no ring, recording_enter() returns false, and
 * recording_leave() must not be called. */
bool recording_enter(void);
void recording_leave(void);

/* Safe anywhere. Empty while there is no table. */
static inline struct span_slots recording_span_slots(void)
{
	struct span_slot *slots = atomic_load(&recording.span_slots);
	uint32_t count = atomic_load(&recording.span_slot_count);

	/* The count could be that of the next ring's table. */
	return (struct span_slots){
		slots, slots && slots == atomic_load(&recording.span_slots) ? count : 0};
}

/* Safe anywhere. Writes a notice to the ring, which the exporter logs once. False when this process
 * has no ring. */
bool recording_notice(const char *text);

/* In a handler for SIGBUS. If the address lies in the ring, whose file must then have been
 * truncated, maps private memory over that part. */
bool recording_replace_lost_memory(uintptr_t address);

/* In a sample. Whether the exporter has left a request in the ring that is yet to be served. */
static inline bool recording_has_request(void)
{
	const struct segment_status *status = &recording.writer.header->status;

	/* Relaxed: the request is one word, and a stale value only delays it by a tick. */
	return recording.serve_request &&
	       atomic_load_explicit(&status->request, memory_order_relaxed) !=
		       atomic_load_explicit(&status->served_request, memory_order_relaxed);
}

/* In a sample. Whether the process has recently used CPU time that no record covers. True at most
 * once for each reading of its clock, which samples take about once a second. */
static inline bool recording_take_missing_time(void)
{
	/* Relaxed: it only paces work, which is done under the lock. */
	return atomic_load_explicit(&recording.misses_time, memory_order_relaxed) &&
	       atomic_exchange_explicit(&recording.misses_time, false, memory_order_relaxed);
}

/* Safe in a handler. Takes the state from the ring's header. */
enum segment_state recording_state(void);
/* Safe in a handler. Brings the header's CPU time up to date first. */
void recording_set_state(enum segment_state state);
/* A little longer than the nominal period, as timers and perf events really run. */
uint64_t recording_drifted_ns(uint64_t period_ns);
void recording_set_period(uint64_t period_ns);
void recording_set_thread_count(uint32_t threads);

/* Safe in a handler. Writes a CPU record. Call it from the thread's own handler, or after deleting
 * its timer. */
void recording_write(struct thread *thread, const struct stack_trace *trace, uint64_t weight_ns,
		     const uint8_t *tags, size_t tag_bytes);

#endif
