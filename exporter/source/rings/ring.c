#include "exporter/source/rings/ring.h"
#include "exporter/source/rings/cpu_accounting.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

/* Above what ring-max allows. Reading a larger one could keep us from the others. */
#define MAX_RING_BYTES ((off_t)576 << 20)
#define UNIQUE_GAP_NS 1000

int ring_open(struct ring *ring, int fd, struct ring_context *context, struct module_table *modules)
{
	struct stat file;
	int result = fstat(fd, &file) < 0 ? -errno : 0;

	*ring = (struct ring){.context = context, .fd = fd, .opened_ns = clock_ns(CLOCK_BOOTTIME)};
	if (result == 0)
		result = file.st_size > MAX_RING_BYTES ? -EFBIG : reader_open(fd, &ring->reader);
	if (result < 0) {
		close(fd);
		return result;
	}
	ring->identity = reader_identity(ring->reader);
	ring->host = (struct host){.serial = ++context->last_serial,
				   .identity = ring->identity,
				   .modules = modules,
				   .default_tags = context->default_tags};
	process_init(&ring->process, ring->identity, (struct file_user){file.st_uid, file.st_gid});
	if (context->is_from_file)
		ring->process.pid = 0;
	return 0;
}

void ring_confine(struct ring *ring)
{
	ring->process = (struct process){.user = ring->process.user};
}

void ring_share(struct ring *ring, const struct ring *original)
{
	/* A free writes no record, so the ring itself can't tell how long its host lived. */
	ring->times.alive_ns = original->times.alive_ns;
	ring->times.found_alive_ns = original->times.found_alive_ns;
	ring->times.found_ended_ns = original->times.found_ended_ns;
}

void ring_close(struct ring *ring)
{
	reader_close(ring->reader);
	close(ring->fd);
}

uint64_t ring_cpu_since_base(const struct ring *ring, uint64_t cpu_ns)
{
	return cpu_ns - MIN(cpu_ns, ring->status.cpu_base_ns);
}

uint64_t ring_cpu_slack_ns(const struct ring *ring)
{
	return (ring->status.threads + 1UL) * cpu_thread_slack_ns(ring->status.period_ns);
}

int ring_read_status(struct ring *ring, uint64_t *used_ns)
{
	struct reader_status *status = &ring->status;
	struct reader_status before;
	int result = reader_status(ring->reader, &before);

	if (result < 0)
		return result;

	uint64_t cpu_ns = before.state == SEGMENT_RUNNING ? process_cpu_ns(&ring->process) : 0;
	/* A dead ring never comes back, so if the host is alive now, that clock was its own. */
	bool alive = reader_host_alive(ring->fd);
	result = reader_status(ring->reader, status);
	if (result < 0)
		return result;

	ring->host.period_ns = status->period_ns;
	ring->ended = !alive || status->state == SEGMENT_STOPPED;
	bool was_counting = status->state == SEGMENT_RUNNING || status->state == SEGMENT_EXITED;
	if (!alive && was_counting && ring->process.pid &&
	    process_is_exiting(ring->process.pid, ring->identity->start_time_ns))
		ring->exit_cpu_ns = process_cpu_ns(&ring->process);

	bool ran_throughout = alive && status->state == SEGMENT_RUNNING &&
			      status->cpu_base_ns == before.cpu_base_ns;
	*used_ns = ran_throughout ? ring_cpu_since_base(ring, cpu_ns) : 0;
	return 0;
}

void ring_note_record(struct ring *ring, uint64_t time_ns)
{
	ring->times.newest_record_ns = MAX(ring->times.newest_record_ns, time_ns);
}

void ring_note_dump(struct ring *ring, uint64_t time_ns)
{
	ring->times.dumped_ns = time_ns;
}

void ring_note_drained(struct ring *ring)
{
	struct ring_times *times = &ring->times;

	ring->polled_ns = clock_ns(CLOCK_MONOTONIC);
	times->polled_record_ns = times->newest_record_ns;
	if (!ring->ended)
		times->found_alive_ns = clock_ns(CLOCK_REALTIME);
	if (ring->ended && !ring->context->is_from_file) {
		uint64_t now_ns = clock_ns(CLOCK_REALTIME);

		if (!times->found_ended_ns)
			times->found_ended_ns = now_ns;
		/* An exit that we see as it happens is dated now. If it were dated to the last
		 * poll, the final heap would stand for moments at which the host held more. */
		if (ring->status.state == SEGMENT_EXITED && !times->saw_exit &&
		    now_ns - times->alive_ns < 2 * RING_MAX_POLL_NS) {
			times->alive_ns = now_ns;
			times->saw_exit = true;
		}
	}
	if (host_records(&ring->host, PROFILE_INUSE))
		times->alive_ns = MAX(times->alive_ns, ring_now_ns(ring));
}

/* After an exec, the next ring takes a moment to appear, and a static program makes none. */
static bool process_runs_on(const struct ring *ring)
{
	pid_t pid = ring->process.pid;

	return pid && !ring->exit_cpu_ns &&
	       !process_is_exiting(pid, ring->identity->start_time_ns) && !process_has_ended(pid);
}

enum host_ending ring_ending(const struct ring *ring, bool has_successor)
{
	if (ring->status.state == SEGMENT_EXITED)
		return ENDING_EXITED;
	if (ring->status.state == SEGMENT_STOPPED)
		return ENDING_STOPPED;
	return has_successor || process_runs_on(ring) ? ENDING_EXECUTED : ENDING_KILLED;
}

bool ring_is_past(const struct ring *ring)
{
	return ring->ended || ring->context->is_from_file;
}

uint64_t ring_now_ns(const struct ring *ring)
{
	const struct ring_times *times = &ring->times;
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);

	if (!ring_is_past(ring))
		return now_ns;

	uint64_t last_ns = MAX(times->newest_record_ns, MIN(times->dumped_ns, now_ns));
	last_ns = MAX(last_ns, MAX(times->alive_ns, times->reconciled_ns));
	return MAX(last_ns, ring->identity->start_time_ns);
}

uint64_t ring_unique_now_ns(struct ring *ring)
{
	uint64_t now_ns = ring_now_ns(ring);

	ring->times.alive_ns = MAX(now_ns, ring->times.alive_ns + UNIQUE_GAP_NS);
	return ring->times.alive_ns;
}

uint64_t ring_seen_end_ns(const struct ring *ring)
{
	uint64_t found_ns = ring->times.found_ended_ns;

	return found_ns < ring_now_ns(ring) + 2 * RING_MAX_POLL_NS ? found_ns : 0;
}

uint64_t ring_last_alive_ns(const struct ring *ring)
{
	const struct ring_times *times = &ring->times;

	if (!ring->ended)
		return clock_ns(CLOCK_REALTIME);
	return times->found_ended_ns - times->found_alive_ns < 2 * RING_MAX_POLL_NS
		       ? times->found_ended_ns
		       : times->found_alive_ns;
}

uint64_t ring_age_ns(const struct ring *ring)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);

	return now_ns - MIN(now_ns, ring->identity->start_time_ns);
}

void ring_emit_state(const struct ring *ring, enum event_kind kind)
{
	sinks_emit(&ring->context->sinks, &(struct event){.kind = kind, .host = &ring->host});
}

/* Returns the event's time, or 0 when it is empty. */
static uint64_t emit_gap(const struct ring *ring, struct event event, uint64_t since_ns)
{
	uint64_t start_ns = ring->identity->start_time_ns;

	if (event.size.records == 0 && event.size.weight == 0)
		return 0;
	event.host = &ring->host;
	event.time_ns = event.lane == LANE_BEFORE_RING && start_ns ? start_ns : ring_now_ns(ring);
	event.since_ns = MAX(since_ns, start_ns);
	if (event.since_ns == 0 || event.since_ns > event.time_ns)
		event.since_ns = event.time_ns;
	sinks_emit(&ring->context->sinks, &event);
	return event.time_ns;
}

void ring_emit_lost(const struct ring *ring, struct event event)
{
	event.kind = EVENT_LOST;
	emit_gap(ring, event, ring->times.polled_record_ns);
}

void ring_emit_unsampled(struct ring *ring, struct event event)
{
	event.kind = EVENT_UNSAMPLED;

	uint64_t time_ns = emit_gap(ring, event, ring->times.reconciled_ns);
	if (time_ns && event.lane != LANE_BEFORE_RING)
		ring->times.reconciled_ns = time_ns;
}

struct event ring_sample_event(const struct ring *ring, const struct reader_record *record,
			       struct event_stack *stack)
{
	const struct record_header *header = &record->header;

	*stack = (struct event_stack){
		.flags = header->flags, .depth = header->frame_count, .frames = record->frames};
	return (struct event){
		.kind = EVENT_SAMPLE,
		.type = profile_type_of_record(header->type),
		.host = &ring->host,
		.size = {(uint64_t)header->extra_count + 1, header->weight},
		.weight = header->weight,
		.tid = header->tid,
		.tag_bytes = header->tag_bytes,
		.tags = record->tags,
		.stack = stack,
	};
}
