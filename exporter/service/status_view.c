#include "exporter/service/status_view.h"

#include "exporter/base/memory.h"
#include "exporter/base/race_notes.h"
#include "shm/base/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define VIEW_TIMEOUT_NS NS_PER_SECOND
#define MIN_VIEW_GAP_NS (20 * NS_PER_MS)

/* After a request for memory figures, we gather them for longer than scrapes lie apart. */
#define MEMORY_GATHERED_NS (300 * NS_PER_SECOND)
/* A view that is made this soon after such a request gets fresh ones. */
#define MEMORY_REFRESHED_NS (2 * NS_PER_SECOND)
/* Hosts that we don't get to in this time keep their last figures. */
#define MEMORY_BUDGET_NS (100 * NS_PER_MS)

/* A thread is stuck after this many intervals without progress, within these bounds. */
#define STUCK_INTERVALS 6
#define MIN_STUCK_NS (2 * NS_PER_SECOND)
#define MAX_STUCK_NS (60 * NS_PER_SECOND)

/* Times are on CLOCK_MONOTONIC, and 0 is never. */
struct status_feed {
	struct mailbox *mailbox;
	int stop_fd;
	uint64_t stuck_ns;
	struct status_view *_Atomic view;
	_Atomic uint64_t view_asked_ns;
	_Atomic uint64_t memory_asked_ns;
	_Atomic uint64_t drain_busy_since_ns;
	_Atomic uint64_t output_busy_since_ns; /* without committing a window */

	/* The drain thread's own. */
	struct tallies tallies;
	unsigned uncommitted;
};

/* liburcu calls free_view after every read section that could see the view. The thread sanitizer
 * can't know that, so we tell it, using this constant's address as the key. */
static const char grace_period = 1;

static bool is_older(uint64_t since_ns, uint64_t age_ns)
{
	return since_ns && clock_ns(CLOCK_MONOTONIC) > since_ns + age_ns;
}

static bool memory_was_asked_within(const struct status_feed *feed, uint64_t span_ns)
{
	uint64_t asked_ns = feed->memory_asked_ns;

	return asked_ns && !is_older(asked_ns, span_ns);
}

struct status_feed *status_feed_new(const struct settings *settings, struct mailbox *mailbox,
				    int stop_fd)
{
	struct status_feed *feed = memory_zeroed(1, sizeof *feed);
	struct status_view *empty = memory_zeroed(1, sizeof *empty);

	feed->mailbox = mailbox;
	feed->stop_fd = stop_fd;
	feed->stuck_ns =
		MIN(MAX(STUCK_INTERVALS * settings->interval_ns, MIN_STUCK_NS), MAX_STUCK_NS);
	feed->drain_busy_since_ns = empty->made_ns = clock_ns(CLOCK_MONOTONIC);
	feed->view = empty;
	tallies_init(&feed->tallies);
	return feed;
}

void status_feed_free(struct status_feed *feed)
{
	if (!feed)
		return;
	tallies_fini(&feed->tallies);
	free(feed->view);
	free(feed);
}

const struct sink *status_feed_sink(struct status_feed *feed)
{
	return &feed->tallies.sink;
}

void status_feed_note_progress(struct status_feed *feed, bool is_awake, unsigned uncommitted)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	feed->drain_busy_since_ns = is_awake ? now_ns : 0;
	if (uncommitted == 0)
		feed->output_busy_since_ns = 0;
	else if (feed->uncommitted == 0 || uncommitted < feed->uncommitted)
		feed->output_busy_since_ns = now_ns;
	feed->uncommitted = uncommitted;
}

static struct status_view *new_view(const struct status_feed *feed, const struct ring_folder *rings)
{
	const struct ring_folder_status *status = ring_folder_status(rings);
	struct status_view *view =
		memory_zeroed(1, sizeof *view + status->running * (sizeof *view->hosts +
								   sizeof *view->host_tallies));
	bool refreshes = memory_was_asked_within(feed, MEMORY_REFRESHED_NS);

	memcpy(view->tallies, feed->tallies.all, sizeof view->tallies);
	view->no_lane = feed->tallies.no_lane;
	view->rings = *status;
	view->host_count = ring_folder_describe(
		rings, refreshes ? clock_ns(CLOCK_MONOTONIC) + MEMORY_BUDGET_NS : 0, view->hosts);
	view->host_tallies = (void *)(view->hosts + view->host_count);
	for (size_t i = 0; i < view->host_count; i++)
		tallies_of_host(&feed->tallies, view->hosts[i].serial, view->host_tallies[i]);
	return view;
}

static void free_view(struct rcu_head *head)
{
	race_note_acquire(&grace_period);
	free(caa_container_of(head, struct status_view, rcu));
}

uint64_t status_feed_poll(struct status_feed *feed, struct ring_folder *rings)
{
	struct status_view *old = feed->view;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	ring_folder_want_memory_figures(rings, memory_was_asked_within(feed, MEMORY_GATHERED_NS));
	if (feed->view_asked_ns <= old->made_ns)
		return UINT64_MAX;
	if (now_ns < old->made_ns + MIN_VIEW_GAP_NS)
		return old->made_ns + MIN_VIEW_GAP_NS;
	ring_folder_poll_all(rings);

	struct status_view *view = new_view(feed, rings);
	view->made_ns = now_ns; /* it has all that the rings held by then */
	/* Release: the view's contents. Partner: acquire in status_view_get(). */
	atomic_store_explicit(&feed->view, view, memory_order_release);
	race_note_release(&grace_period);
	urcu_bp_call_rcu(&old->rcu, free_view);
	return 0;
}

void status_feed_want_memory(struct status_feed *feed)
{
	feed->memory_asked_ns = clock_ns(CLOCK_MONOTONIC);
}

const struct status_view *status_view_get(struct status_feed *feed)
{
	uint64_t asked_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t earlier_ns = feed->view_asked_ns;

	/* Starts the thread that frees old views, so that the drain thread need not. */
	urcu_bp_get_default_call_rcu_data();
	while (earlier_ns < asked_ns &&
	       !atomic_compare_exchange_weak(&feed->view_asked_ns, &earlier_ns, asked_ns))
		;
	mailbox_wake(feed->mailbox);
	for (bool stopping = false;;) {
		urcu_bp_read_lock();

		const struct status_view *view =
			atomic_load_explicit(&feed->view, memory_order_acquire);
		if (view->made_ns >= asked_ns || stopping || is_older(asked_ns, VIEW_TIMEOUT_NS) ||
		    is_older(feed->drain_busy_since_ns, VIEW_TIMEOUT_NS))
			return view;
		status_view_put();
		stopping = poll(&(struct pollfd){.fd = feed->stop_fd, .events = POLLIN}, 1, 2) > 0;
	}
}

void status_view_put(void)
{
	race_note_release(&grace_period);
	urcu_bp_read_unlock();
}

const char *status_feed_stuck(struct status_feed *feed)
{
	if (is_older(feed->drain_busy_since_ns, feed->stuck_ns))
		return "stuck reading the rings";
	if (is_older(feed->output_busy_since_ns, feed->stuck_ns))
		return "stuck naming a window, or writing it to the spool or a file";
	return NULL;
}
