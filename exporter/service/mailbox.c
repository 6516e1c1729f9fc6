#include "exporter/service/mailbox.h"
#include "exporter/base/memory.h"
#include "exporter/base/race_notes.h"
#include "exporter/service/pulls.h"
#include "shm/base/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#define VIEW_PATIENCE_NS NS_PER_SECOND
#define VIEW_GAP_NS (20 * NS_PER_MS) /* however often views are asked for */
/* A stage is stuck after this many intervals without progress, within these bounds. */
#define STUCK_INTERVALS 6
#define MIN_STUCK_NS (2 * NS_PER_SECOND)
#define MAX_STUCK_NS (60 * NS_PER_SECOND)

static void add_to_tally(struct source_tally *tally, const struct window_entry *entry)
{
	if (!entry->record && entry->marker == MARKER_LOST)
		profile_values_add(&tally->lost, entry->values);
	else if (!entry->record || record_is_unsampled(entry->record->header.flags))
		profile_values_add(&tally->unsampled, entry->values);
	else
		profile_values_add(&tally->sampled, entry->values);
}

static void observe(void *context, struct source *source, const struct window_entry *entry)
{
	struct live *live = context;

	if (entry->type == PROFILE_INUSE)
		return;
	add_to_tally(&live->tallies[entry->type], entry);
	add_to_tally(&source->tallies[entry->type], entry);
	if (entry->type == PROFILE_ALLOC && live->settings->listen)
		new_allocs_add(&live->new_allocs, source, entry);
	live_errands_observe(live, source, entry);
}

int live_new(const struct settings *settings, int stop_fd, struct live **out)
{
	struct live *live = memory_zeroed(1, sizeof *live);
	int result = queue_init(&live->inbox);

	if (result < 0) {
		free(live);
		return result;
	}
	live->settings = settings;
	live->stop_fd = stop_fd;
	live->alloc_totals.max_bytes = ALLOC_TOTALS_MAX_BYTES;
	live->view = live_view_new(NULL, live->tallies);
	live->observer = (struct window_observer){observe, live};
	live->drain_busy_since_ns = clock_ns(CLOCK_MONOTONIC);
	CDS_INIT_LIST_HEAD(&live->flushes);
	CDS_INIT_LIST_HEAD(&live->taps);
	*out = live;
	return 0;
}

void live_free(struct live *live)
{
	if (!live)
		return;
	live_errands_drop(live);
	new_allocs_free(live->new_allocs);
	alloc_totals_fini(&live->alloc_totals);
	queue_fini(&live->inbox);
	free(live->view);
	free(live);
}

int live_wake_fd(const struct live *live)
{
	return live->inbox.wake_fd;
}

static void watch_output(struct live *live, const struct drain_stage *drain)
{
	if (drain->windows_waiting == 0)
		live->output_busy_since_ns = 0;
	else if (live->windows_waiting == 0 || drain->windows_waiting < live->windows_waiting)
		live->output_busy_since_ns = clock_ns(CLOCK_MONOTONIC);
	live->windows_waiting = drain->windows_waiting;
}

void live_wake(struct live *live, struct drain_stage *drain)
{
	drain->window->observer = &live->observer;
	live->drain_busy_since_ns = clock_ns(CLOCK_MONOTONIC);
	watch_output(live, drain);
}

void live_rest(struct live *live, const struct drain_stage *drain)
{
	watch_output(live, drain);
	live->drain_busy_since_ns = 0;
}

/* liburcu calls free_view after the call_rcu, and after every read section that could see the view.
 * This is the key by which the sanitizer is told so. */
static char grace_period;

static void free_view(struct rcu_head *head)
{
	race_note_acquire(&grace_period);
	free(caa_container_of(head, struct live_view, rcu));
}

static void publish(struct live *live, struct drain_stage *drain)
{
	struct live_view *old = live->view;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	ring_folder_read_all(drain->rings, drain->window);

	struct live_view *view = live_view_new(drain->rings, live->tallies);
	view->made_ns = now_ns;
	/* Release: the view's contents before the pointer. Partner: acquire in live_read_begin().
	 */
	atomic_store_explicit(&live->view, view, memory_order_release);
	race_note_release(&grace_period);
	urcu_bp_call_rcu(&old->rcu, free_view);
}

bool live_work(struct live *live, struct drain_stage *drain, struct output_stage *output,
	       uint64_t *next_ns)
{
	bool wants_flush = false;
	bool has_read = live_errands_work(live, drain, output, next_ns, &wants_flush);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t view_due_ns = live->view->made_ns + VIEW_GAP_NS;
	if (live->view_asked_ns > live->view->made_ns && view_due_ns <= now_ns) {
		publish(live, drain);
		has_read = true;
	} else if (live->view_asked_ns > live->view->made_ns && view_due_ns < *next_ns) {
		*next_ns = view_due_ns;
	}
	if (has_read) /* which may have changed when rings are due */
		*next_ns = 0;
	return wants_flush;
}

static bool is_older(uint64_t since_ns, uint64_t age_ns)
{
	return since_ns && clock_ns(CLOCK_MONOTONIC) > since_ns + age_ns;
}

const struct live_view *live_read_begin(struct live *live)
{
	uint64_t asked_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t earlier_ns = live->view_asked_ns;

	/* Starts the thread that frees old views, so that the drain thread need not. */
	urcu_bp_get_default_call_rcu_data();
	while (earlier_ns < asked_ns &&
	       !atomic_compare_exchange_weak(&live->view_asked_ns, &earlier_ns, asked_ns))
		;
	eventfd_write(live->inbox.wake_fd, 1);
	for (bool stopping = false;;) {
		urcu_bp_read_lock();

		const struct live_view *view =
			atomic_load_explicit(&live->view, memory_order_acquire);
		if (view->made_ns >= asked_ns || stopping || is_older(asked_ns, VIEW_PATIENCE_NS) ||
		    is_older(live->drain_busy_since_ns, VIEW_PATIENCE_NS))
			return view;
		live_read_end();
		stopping = poll(&(struct pollfd){.fd = live->stop_fd, .events = POLLIN}, 1, 2) > 0;
	}
}

void live_read_end(void)
{
	race_note_release(&grace_period);
	urcu_bp_read_unlock();
}

const char *live_trouble(struct live *live)
{
	uint64_t stuck_ns = STUCK_INTERVALS * live->settings->interval_ns;

	if (stuck_ns < MIN_STUCK_NS)
		stuck_ns = MIN_STUCK_NS;
	if (stuck_ns > MAX_STUCK_NS)
		stuck_ns = MAX_STUCK_NS;
	if (is_older(live->drain_busy_since_ns, stuck_ns))
		return "stuck reading the rings";
	if (is_older(live->output_busy_since_ns, stuck_ns))
		return "stuck naming a window, or writing it to the spool or a file";
	return NULL;
}
