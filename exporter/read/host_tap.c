#include "exporter/read/host_tap.h"
#include "exporter/read/host.h"
#include "shm/clock.h"

static uint64_t later(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

void host_tap_record(struct host *host, uint32_t lane, const struct reader_record *record,
		     uint64_t booked_weight)
{
	const struct host_tap *tap = host->commons->tap;
	const struct record_header *header = &record->header;

	if (!tap)
		return;

	struct tap_event event = {
		.kind = TAP_RECORD,
		.lane = lane,
		.before = {header->records_before, header->weight_before},
		.size = {1, header->weight},
		.booked_weight = booked_weight,
		.since_ns = header->time_ns,
		.time_ns = header->time_ns,
		.period_ns = host->status.period_ns,
	};
	host->tap_clock.newest_record_ns = later(host->tap_clock.newest_record_ns, header->time_ns);
	tap->event(tap->context, &host->source, &event, record);
}

void host_tap_booking(struct host *host, struct tap_event event)
{
	const struct host_tap *tap = host->commons->tap;
	struct tap_clock *clock = &host->tap_clock;
	uint64_t start_ns = host->identity->start_time_ns;

	if (!tap || (event.kind != TAP_END && event.size.records == 0 && event.size.weight == 0))
		return;
	/* A ring may be read long after its host has ended. */
	event.time_ns = later(clock->newest_record_ns, later(clock->settled_ns, start_ns));
	if (!host->ended && !clock->stopped)
		event.time_ns = clock_ns(CLOCK_REALTIME);
	if (event.lane == TAP_LANE_START && start_ns)
		event.time_ns = start_ns;

	event.since_ns =
		later(event.kind == TAP_LOST ? clock->polled_ns : clock->settled_ns, start_ns);
	if (event.since_ns == 0 || event.since_ns > event.time_ns || event.kind == TAP_END)
		event.since_ns = event.time_ns;
	if (event.lane == TAP_LANE_UNSAMPLED)
		clock->settled_ns = event.time_ns;
	event.period_ns = host->status.period_ns;
	tap->event(tap->context, &host->source, &event, NULL);
}

/* After an exec, the next ring takes a moment to appear, and a static program makes none. */
static bool process_lives_on(const struct host *host)
{
	pid_t pid = host->process.pid;

	return pid && !host->exit_cpu_ns &&
	       !process_is_exiting(pid, host->identity->start_time_ns) && !process_has_ended(pid);
}

void host_tap_end(struct host *host, int folder_fd, const char *name, bool has_successor)
{
	const struct host_tap *tap = host->commons->tap;
	struct tap_event event = {
		.kind = TAP_END, .lane = TAP_LANE_UNNUMBERED, .ending = ENDING_KILLED};

	if (host->status.state == SEGMENT_EXITED) {
		event.ending = ENDING_EXITED;
		event.exit_status = host->status.exit_status;
	} else if (host->status.state == SEGMENT_STOPPED) {
		event.ending = ENDING_STOPPED;
	} else if (has_successor || process_lives_on(host)) {
		event.ending = ENDING_EXECUTED;
	}
	host_tap_booking(host, event);
	if (tap->ended)
		tap->ended(tap->context, host, folder_fd, name, event.ending);
}
