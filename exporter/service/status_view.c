#include "exporter/service/status_view.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <string.h>

/* Hosts that get no look in this time keep their last memory figures. */
#define LOOKING_NS (100 * NS_PER_MS)

/* An idle host has yet to serve a request, but does so before it takes another sample. */
static struct reader_status status_as_asked(struct reader_status status)
{
	struct ring_request request = status.waiting_request;

	if (request.rate_hz)
		status.period_ns = NS_PER_SECOND / request.rate_hz;
	if (request.state && status.state <= SEGMENT_PAUSED)
		status.state = request.state == SEGMENT_PAUSED ? SEGMENT_PAUSED : SEGMENT_RUNNING;
	return status;
}

static void add_host(void *context, struct host *host, int folder_fd, const char *name)
{
	(void)folder_fd, (void)name;
	struct live_view *view = context;

	if (host->ended || view->host_count >= view->census.live)
		return;

	struct live_host *added = &view->hosts[view->host_count++];
	added->identity = *host->identity;
	added->status = host->ignores_request ? host->status : status_as_asked(host->status);
	added->memory = *host_memory_present(host, view->made_ns + LOOKING_NS);
	added->has_dumps = host->dump.is_wanted;
	memcpy(added->tallies, host->source.tallies, sizeof added->tallies);
}

struct live_view *live_view_new(const struct ring_folder *rings,
				const struct source_tally tallies[PROFILE_INUSE])
{
	struct ring_census census = rings ? *ring_folder_census(rings) : (struct ring_census){0};
	struct live_view *view =
		memory_zeroed(1, sizeof *view + census.live * sizeof(struct live_host));

	view->made_ns = clock_ns(CLOCK_MONOTONIC);
	memcpy(view->tallies, tallies, sizeof view->tallies);
	view->census = census;
	if (rings) {
		view->no_lane = ring_folder_commons(rings)->no_lane;
		ring_folder_visit(rings, add_host, view);
	}
	return view;
}
