#include "exporter/source/rings/ring_source.h"
#include "exporter/base/memory.h"
#include "exporter/source/rings/ring_heap.h"
#include "exporter/source/rings/ring_lanes.h"
#include "exporter/source/rings/ring_spans.h"
#include "exporter/source/rings/task_files.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

struct ring_source {
	struct ring ring;
	struct ring_progress *progress;
	struct ring_modules modules;
	struct ring_lanes lanes;
	struct ring_spans spans;
	struct ring_heap heap;
	struct ring_memory memory;
	struct ring_notices notices;
	struct task_files task_files;
};

void ring_shared_fini(struct ring_shared *shared)
{
	module_files_fini(&shared->files);
	logged_notices_fini(&shared->notices);
	sinks_fini(&shared->context.sinks);
}

int ring_source_open(int fd, struct ring_shared *shared, struct ring_progress *progress,
		     struct ring_source **out)
{
	struct ring_source *source = memory_zeroed(1, sizeof *source);
	struct ring *ring = &source->ring;
	int result = fd < 0 ? fd : ring_open(ring, fd, &shared->context, &source->modules.table);

	if (result < 0) {
		free(source);
		return result;
	}
	ring_progress_claim(progress, ring->identity->id);
	source->progress = progress;
	ring_modules_init(&source->modules, ring, &shared->files);
	source->lanes.poll_interval_ns = RING_MIN_POLL_NS;
	open_waits_restore(&source->lanes.waits, progress);
	source->heap.dumps.warnings = &shared->dump_warnings;
	source->memory = (struct ring_memory){ring, progress, .dumps = &source->heap.dumps};
	source->notices.logged = &shared->notices;
	*out = source;
	return 0;
}

void ring_source_share(struct ring_source *source, const struct ring_source *original)
{
	ring_share(&source->ring, &original->ring);
	if (original->modules.is_confined)
		ring_confine(&source->ring);
	ring_modules_share(&source->modules, &original->modules);
	source->memory.reading = original->memory.reading;
	cpu_account_raise_used(&source->progress->totals.cpu,
			       original->progress->totals.cpu.used_ns);
}

void ring_source_close(struct ring_source *source)
{
	if (!source)
		return;
	ring_modules_fini(&source->modules);
	ring_lanes_fini(&source->lanes);
	ring_spans_fini(&source->spans);
	ring_heap_fini(&source->heap);
	ring_memory_fini(&source->memory);
	ring_close(&source->ring);
	free(source);
}

const struct ring *ring_source_ring(const struct ring_source *source)
{
	return &source->ring;
}

const struct ring_totals *ring_source_totals(const struct ring_source *source)
{
	return &source->progress->totals;
}

struct ring_modules *ring_source_modules(struct ring_source *source)
{
	return &source->modules;
}

/* This comes before the lanes are drained, so that no record for that CPU time can be missed. */
static int read_cpu_time(struct ring_source *source)
{
	struct cpu_account *account = &source->progress->totals.cpu;
	struct ring *ring = &source->ring;
	uint64_t used_ns;
	int result = ring_read_status(ring, &used_ns);

	if (result < 0)
		return result;
	cpu_account_raise_used(account, used_ns);
	if (ring->status.cpu_seen_ns > account->used_ns + RING_MAX_STEP ||
	    ring->identity->cpu_at_start_ns > INT64_MAX)
		return -EBADMSG;
	cpu_account_raise_used(account, ring->status.cpu_seen_ns);
	return 0;
}

int ring_source_poll(struct ring_source *source)
{
	struct ring_totals *totals = &source->progress->totals;
	struct ring *ring = &source->ring;
	struct memory_copy memory;
	int result = read_cpu_time(source);

	if (result == 0)
		result = ring_modules_load_new(&source->modules);
	if (result == 0)
		result = ring_spans_read_open(&source->spans, ring);
	if (result == 0)
		result = ring_lanes_drain(&source->lanes, ring, source->progress, &source->memory);
	if (result < 0)
		return result;
	ring_spans_emit_open(&source->spans, ring);
	ring_emit_state(ring, EVENT_HOST_POLLED);

	task_files_pass(&source->task_files, ring);
	ring_notices_log(&source->notices, ring, source->task_files.falls_short);
	if (source->lanes.has_unknown_type)
		ring_notices_log_unknown_type(&source->notices, ring);
	memory_copy_read(ring->fd, &memory);
	ring_heap_take_dump(&source->heap, ring, &memory, &totals->dumped);
	ring_memory_poll(&source->memory, &memory);
	ring_heap_read_if_due(&source->heap, ring);
	ring_modules_hold_mapped(&source->modules, totals->cpu.used_ns,
				 source->lanes.poll_interval_ns <= 4 * RING_MIN_POLL_NS);
	ring_modules_ask(&source->modules);
	return 0;
}

uint64_t ring_source_poll_interval_ns(const struct ring_source *source)
{
	return source->lanes.poll_interval_ns;
}

void ring_source_hurry(struct ring_source *source)
{
	source->lanes.poll_interval_ns = RING_MIN_POLL_NS;
}

bool ring_source_is_filling(const struct ring_source *source)
{
	return source->lanes.is_filling;
}

void ring_source_begin_window(struct ring_source *source)
{
	ring_lanes_begin_window(&source->lanes);
}

/* An event of no weight, so that a capture begins when the run did and not at its first sample. */
static void mark_start(struct ring_source *source)
{
	struct ring *ring = &source->ring;

	if ((ring->identity->flags & (SEGMENT_INTERVALS | SEGMENT_FORKED)) == SEGMENT_INTERVALS &&
	    !source->lanes.has_missed)
		ring_emit_unsampled(ring, (struct event){.lane = LANE_BEFORE_RING, .size = {1, 0}});
}

void ring_source_account_for_start(struct ring_source *source, uint64_t covered_ns)
{
	struct ring *ring = &source->ring;
	uint64_t start_ns = ring->identity->cpu_at_start_ns;

	if (source->progress->totals.has_start)
		return;
	if (host_records(&ring->host, PROFILE_CPU) && ring->identity->flags & SEGMENT_FROM_EXEC &&
	    start_ns > covered_ns && start_ns - covered_ns < RING_MAX_STEP)
		ring_emit_unsampled(ring, (struct event){.lane = LANE_BEFORE_RING,
							 .size = {1, start_ns - covered_ns},
							 .weight = start_ns - covered_ns});
	else
		mark_start(source);
	source->progress->totals.has_start = true;
}

void ring_source_reconcile(struct ring_source *source, bool in_full)
{
	struct ring_totals *totals = &source->progress->totals;
	struct ring *ring = &source->ring;
	uint64_t slack_ns = in_full || ring->status.state == SEGMENT_PAUSED
				    ? 0
				    : MAX(ring->status.threads, 1) *
					      cpu_thread_slack_ns(ring->status.period_ns);
	uint64_t weight = host_records(&ring->host, PROFILE_CPU)
				  ? cpu_account_add_unsampled(&totals->cpu, slack_ns)
				  : 0;

	ring_emit_unsampled(ring,
			    (struct event){.lane = LANE_UNSAMPLED,
					   .before = {totals->unsampled_ns, totals->unsampled_ns},
					   .size = {weight, weight},
					   .weight = weight});
	totals->unsampled_ns += weight;
	ring_modules_find_perf_map(&source->modules);
}

void ring_source_advance_waits(struct ring_source *source, uint64_t not_after_ns)
{
	open_waits_advance(&source->lanes.waits, &source->ring, not_after_ns);
	open_waits_save(&source->lanes.waits, source->progress);
}

void ring_source_account_for_exit(struct ring_source *source)
{
	struct cpu_account *account = &source->progress->totals.cpu;
	const struct ring *ring = &source->ring;
	uint64_t cpu_ns = ring_cpu_since_base(ring, ring->exit_cpu_ns);
	struct process_usage usage;

	/* If the process exited normally but its ring doesn't say so, it had called exec on a
	 * program without a ring. The time since then is not this ring's. */
	if (ring->status.state != SEGMENT_EXITED &&
	    cpu_ns > MAX(account->used_ns, account->accounted_ns) + ring_cpu_slack_ns(ring) &&
	    process_read_usage(ring->process.pid, &usage) && !usage.was_killed)
		return;
	cpu_account_raise_used(account, cpu_ns);
}

uint64_t ring_source_covered_ns(const struct ring_source *source)
{
	return source->ring.status.cpu_base_ns + source->progress->totals.cpu.accounted_ns;
}

void ring_source_read_heap(struct ring_source *source)
{
	if (!source->progress->totals.has_final_heap)
		ring_heap_read(&source->heap, &source->ring, READING_OF_INTERVAL, false);
}

void ring_source_peek_heap(struct ring_source *source, const struct sink *sink)
{
	ring_heap_peek(&source->heap, &source->ring, sink);
}

void ring_source_read_final_heap(struct ring_source *source, bool is_gone)
{
	struct ring *ring = &source->ring;
	unsigned at_stop = ring->status.state == SEGMENT_STOPPED ? READING_AT_STOP : 0;

	if (source->progress->totals.has_final_heap)
		return;
	ring_heap_read(&source->heap, ring, READING_FINAL | at_stop, is_gone);
	if (!is_gone)
		ring_dumps_check_end(&source->heap.dumps, ring);
	source->progress->totals.has_final_heap = true;
}

void ring_source_emit_end(struct ring_source *source, enum host_ending ending)
{
	const struct ring *ring = &source->ring;
	struct event end = {.kind = EVENT_HOST_ENDED, .host = &ring->host, .lane = LANE_UNNUMBERED};

	end.since_ns = end.time_ns = ring_now_ns(ring);
	end.ended.how = ending;
	end.ended.exit_status = ending == ENDING_EXITED ? ring->status.exit_status : 0;
	end.ended.ring = source;
	end.ended.is_out_of_sight = !ring->process.pid;
	end.ended.has_samples =
		source->heap.dumps.slot.time_ns != 0 || source->spans.open_count > 0;
	for (uint32_t lane = 0; lane < source->progress->totals.lanes; lane++)
		end.ended.has_samples |= source->progress->cursors[lane].records > 0;
	sinks_emit(&ring->context->sinks, &end);
}

void ring_source_describe(struct ring_source *source, bool refreshes, struct host_state *state)
{
	const struct ring *ring = &source->ring;
	struct ring_request request = ring->status.waiting_request;

	if (refreshes)
		ring_memory_refresh(&source->memory);
	*state = (struct host_state){ring->host.serial, *ring->identity, ring->status,
				     source->memory.reading, source->heap.dumps.is_wanted};
	if (source->notices.ignores_request)
		return;
	/* An idle host has yet to act on `ringprof set`, but will before it takes another sample.
	 */
	if (request.rate_hz)
		state->status.period_ns = NS_PER_SECOND / request.rate_hz;
	if (request.state && ring->status.state <= SEGMENT_PAUSED)
		state->status.state =
			request.state == SEGMENT_PAUSED ? SEGMENT_PAUSED : SEGMENT_RUNNING;
}
