#include "exporter/source/rings/host_tap.h"
#include "exporter/source/rings/ring_source.h"
#include "shm/base/clock.h"

#include <sys/param.h>

#define MOMENT_GAP_NS 1000

static uint64_t later(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* A ring may be read long after its host has ended. */
static uint64_t present_ns(const struct host *host)
{
	const struct tap_clock *clock = &host->tap_clock;

	if (!host->ended && !clock->stopped)
		return clock_ns(CLOCK_REALTIME);

	uint64_t dumped_ns = MIN(host->dump.slot.time_ns, clock_ns(CLOCK_REALTIME));
	return later(later(later(clock->newest_record_ns, dumped_ns), clock->alive_ns),
		     later(clock->settled_ns, host->identity->start_time_ns));
}

uint64_t host_tap_seen_end_ns(const struct host *host)
{
	uint64_t found_ns = host->tap_clock.found_ended_ns;

	return found_ns < present_ns(host) + 2 * HOST_MAX_POLL_NS ? found_ns : 0;
}

uint64_t host_tap_moment(struct host *host)
{
	struct tap_clock *clock = &host->tap_clock;

	clock->alive_ns = later(present_ns(host), clock->alive_ns + MOMENT_GAP_NS);
	return clock->alive_ns;
}

void host_tap_polled(struct host *host)
{
	struct tap_clock *clock = &host->tap_clock;

	clock->polled_ns = clock->newest_record_ns;
	if (host->ended && !clock->stopped && !clock->found_ended_ns)
		clock->found_ended_ns = clock_ns(CLOCK_REALTIME);
	/* An exit that we see as it happens is dated now. Dated to the last poll, its final heap
	 * would stand for moments at which it held more. */
	if (host->ended && host->status.state == SEGMENT_EXITED && !clock->stopped &&
	    clock_ns(CLOCK_REALTIME) - clock->alive_ns < 2 * HOST_MAX_POLL_NS && !clock->saw_exit) {
		clock->alive_ns = clock_ns(CLOCK_REALTIME);
		clock->saw_exit = true;
	}
	if (host_records(host, PROFILE_INUSE))
		clock->alive_ns = later(clock->alive_ns, present_ns(host));
}

void host_tap_send(struct host *host, const struct tap_event *event,
		   const struct reader_record *record)
{
	const struct host_tap *tap = host->commons->tap;
	struct tap_event sent = *event;

	sent.period_ns = host->status.period_ns;
	if (tap)
		tap->event(tap->context, &host->source, &sent, record);
}

void host_tap_record(struct host *host, uint32_t lane, const struct reader_record *record,
		     uint64_t booked_weight)
{
	const struct record_header *header = &record->header;

	if (!host->commons->tap)
		return;

	struct tap_event event = {
		.kind = TAP_RECORD,
		.type = profile_type_of_record(header->type),
		.lane = lane,
		.before = {header->records_before, header->weight_before},
		.size = {(uint64_t)header->extra_count + 1, header->weight},
		.booked_weight = booked_weight,
		.since_ns = header->time_ns,
		.time_ns = header->time_ns,
	};
	host->tap_clock.newest_record_ns = later(host->tap_clock.newest_record_ns, header->time_ns);
	host_tap_send(host, &event, record);
}

void host_tap_booking(struct host *host, struct tap_event event)
{
	const struct host_tap *tap = host->commons->tap;
	struct tap_clock *clock = &host->tap_clock;
	uint64_t start_ns = host->identity->start_time_ns;

	if (!tap || (event.kind != TAP_END && event.size.records == 0 && event.size.weight == 0))
		return;
	event.time_ns = present_ns(host);
	if (event.lane == TAP_LANE_START && start_ns)
		event.time_ns = start_ns;

	event.since_ns =
		later(event.kind == TAP_LOST ? clock->polled_ns : clock->settled_ns, start_ns);
	if (event.since_ns == 0 || event.since_ns > event.time_ns || event.kind == TAP_END)
		event.since_ns = event.time_ns;
	if (event.lane == TAP_LANE_UNSAMPLED)
		clock->settled_ns = event.time_ns;
	host_tap_send(host, &event, NULL);
}

void host_tap_end(struct host *host, int folder_fd, const char *name, enum host_ending ending)
{
	const struct host_tap *tap = host->commons->tap;
	struct tap_event event = {.kind = TAP_END, .lane = TAP_LANE_UNNUMBERED, .ending = ending};

	if (ending == ENDING_EXITED)
		event.exit_status = host->status.exit_status;
	host_tap_booking(host, event);
	if (tap->ended)
		tap->ended(tap->context, host, folder_fd, name, event.ending);
}
