#include "exporter/pipeline/live.h"
#include "exporter/aggregate/tap.h"
#include "exporter/base/memory.h"
#include "exporter/pipeline/naming.h"
#include "shm/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <urcu/list.h>

#define VIEW_PATIENCE_NS NS_PER_SECOND
#define VIEW_GAP_NS (20 * NS_PER_MS) /* however often views are asked for */
#define ERRAND_PATIENCE_NS (60 * NS_PER_SECOND)
/* A stage is stuck after this many intervals without progress, within these bounds. */
#define STUCK_INTERVALS 6
#define MIN_STUCK_NS (2 * NS_PER_SECOND)
#define MAX_STUCK_NS (60 * NS_PER_SECOND)

/* Held by whoever asked, who may give up, and by the pipeline. */
struct errand {
	struct cds_wfcq_node node;
	struct cds_list_head link;
	struct live *live;
	_Atomic int references;
	int done_fd;

	uint64_t window_serial; /* of the flush that answers it */
	struct settings_error failure;

	uint64_t duration_ns; /* 0 for a flush */
	uint64_t due_ns;
	struct tap tap;
	struct profile *profile;
};

struct live {
	const struct settings *settings;
	int stop_fd;
	struct queue inbox;
	_Atomic int errand_count;
	struct live_view *view; /* RCU */
	_Atomic uint64_t view_asked_ns;
	_Atomic uint64_t drain_busy_since_ns;  /* or 0 */
	_Atomic uint64_t output_busy_since_ns; /* with no window handed on; or 0 */

	/* The drain thread's own. */
	struct window_observer observer;
	struct source_tally tallies[PROFILE_INUSE];
	struct cds_list_head flushes, taps;
	unsigned windows_waiting;
};

static void release(struct errand *errand)
{
	if (atomic_fetch_sub(&errand->references, 1) > 1)
		return;
	tap_fini(&errand->tap);
	window_free(errand->tap.window);
	if (errand->profile)
		profile_free(errand->profile);
	close(errand->done_fd);
	atomic_fetch_sub(&errand->live->errand_count, 1);
	free(errand);
}

static void finish(struct errand *errand)
{
	eventfd_write(errand->done_fd, 1);
	release(errand);
}

static void add_to_tally(struct source_tally *tally, const struct window_entry *entry)
{
	if (!entry->record && entry->marker == MARKER_LOST)
		profile_values_add(&tally->lost, entry->values);
	else if (!entry->record || entry->record->header.flags & RECORD_UNSAMPLED)
		profile_values_add(&tally->unsampled, entry->values);
	else
		profile_values_add(&tally->sampled, entry->values);
}

static void observe(void *context, struct source *source, const struct window_entry *entry)
{
	struct live *live = context;
	struct errand *errand;

	if (entry->type == PROFILE_INUSE)
		return;
	add_to_tally(&live->tallies[entry->type], entry);
	add_to_tally(&source->tallies[entry->type], entry);
	cds_list_for_each_entry (errand, &live->taps, link)
		tap_add(&errand->tap, source, entry);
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
	struct errand *errand, *next;

	if (!live)
		return;
	for (struct cds_wfcq_node *node; (node = queue_pop(&live->inbox, 0));)
		release(caa_container_of(node, struct errand, node));
	cds_list_splice(&live->flushes, &live->taps);
	cds_list_for_each_entry_safe (errand, next, &live->taps, link)
		release(errand);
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

static void settle_host(void *window, struct host *host)
{
	host_settle(host, window, false);
}

/* At both ends of a tap, so that it gets the CPU time of its own stretch and no other. */
static void catch_up(struct drain_stage *drain)
{
	ring_folder_read_all(drain->rings, drain->window);
	ring_folder_visit(drain->rings, settle_host, drain->window);
}

static void start_tap(struct live *live, struct drain_stage *drain, struct errand *errand)
{
	catch_up(drain);
	errand->tap.window = window_new();
	errand->tap.window->start_ns = clock_ns(CLOCK_REALTIME);
	errand->due_ns = clock_ns(CLOCK_MONOTONIC) + errand->duration_ns;
	cds_list_add_tail(&errand->link, &live->taps);
}

/* On the output thread. */
static void name_tap(void *context, struct symbolizer *symbolizer, const struct rules *rules)
{
	struct errand *errand = context;

	errand->profile = profile_new();
	errand->profile->period = NS_PER_SECOND / errand->live->settings->rate_hz;
	naming_add_window(symbolizer, errand->tap.window,
			  &(struct naming_target){.profile = errand->profile, .rules = rules}, 1);
	finish(errand);
}

static void end_tap(struct drain_stage *drain, struct output_stage *output, struct errand *errand)
{
	struct output_job *job = memory_zeroed(1, sizeof *job);
	struct window *window = errand->tap.window;

	catch_up(drain);
	cds_list_del(&errand->link);
	tap_fini(&errand->tap);
	window->end_ns =
		window->start_ns + errand->duration_ns + clock_ns(CLOCK_MONOTONIC) - errand->due_ns;
	window->period_ns = drain->window->period_ns;
	job->side_task = name_tap;
	job->side_context = errand;
	output_stage_submit(output, job);
}

static void free_view(struct rcu_head *head)
{
	free(caa_container_of(head, struct live_view, rcu));
}

static void publish(struct live *live, struct drain_stage *drain)
{
	struct live_view *old = live->view;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	ring_folder_read_all(drain->rings, drain->window);

	struct live_view *view = live_view_new(drain->rings, live->tallies);
	view->made_ns = now_ns;
	rcu_assign_pointer(live->view, view);
	urcu_bp_call_rcu(&old->rcu, free_view);
}

bool live_work(struct live *live, struct drain_stage *drain, struct output_stage *output,
	       uint64_t *next_ns)
{
	struct errand *errand, *next;
	bool wants_flush = false;
	bool has_read = false;

	for (struct cds_wfcq_node *node; (node = queue_pop(&live->inbox, 0));) {
		errand = caa_container_of(node, struct errand, node);
		if (errand->duration_ns) {
			start_tap(live, drain, errand);
			has_read = true;
			continue;
		}
		errand->window_serial = drain->window->serial;
		cds_list_add_tail(&errand->link, &live->flushes);
		wants_flush = true;
	}

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	cds_list_for_each_entry_safe (errand, next, &live->taps, link) {
		if (errand->due_ns <= now_ns) {
			end_tap(drain, output, errand);
			has_read = true;
		} else if (errand->due_ns < *next_ns) {
			*next_ns = errand->due_ns;
		}
	}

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

void live_flushed(struct live *live, uint64_t window_serial, const char *failure)
{
	struct errand *errand, *next;

	cds_list_for_each_entry_safe (errand, next, &live->flushes, link) {
		if (errand->window_serial > window_serial)
			continue;
		cds_list_del(&errand->link);
		if (failure)
			settings_fail(&errand->failure, -EIO, "%s", failure);
		finish(errand);
	}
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

		const struct live_view *view = rcu_dereference(live->view);
		if (view->made_ns >= asked_ns || stopping || is_older(asked_ns, VIEW_PATIENCE_NS) ||
		    is_older(live->drain_busy_since_ns, VIEW_PATIENCE_NS))
			return view;
		urcu_bp_read_unlock();
		stopping = poll(&(struct pollfd){.fd = live->stop_fd, .events = POLLIN}, 1, 2) > 0;
	}
}

void live_read_end(void)
{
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

static struct errand *new_errand(struct live *live, struct settings_error *error)
{
	int fd = -1;

	if (atomic_fetch_add(&live->errand_count, 1) < LIVE_MAX_ERRANDS)
		fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0) {
		atomic_fetch_sub(&live->errand_count, 1);
		settings_fail(error, -EBUSY, "the exporter has too many requests unanswered");
		return NULL;
	}

	struct errand *errand = memory_zeroed(1, sizeof *errand);
	errand->live = live;
	errand->references = 2;
	errand->done_fd = fd;
	return errand;
}

static int run_errand(struct errand *errand, uint64_t usual_ns, struct settings_error *error)
{
	struct pollfd fds[] = {{.fd = errand->done_fd, .events = POLLIN},
			       {.fd = errand->live->stop_fd, .events = POLLIN}};

	queue_push(&errand->live->inbox, &errand->node);
	while (poll(fds, 2, (int)((usual_ns + ERRAND_PATIENCE_NS) / NS_PER_MS)) < 0 &&
	       errno == EINTR)
		;
	if (fds[0].revents)
		return errand->failure.text[0]
			       ? settings_fail(error, -EIO, "%s", errand->failure.text)
			       : 0;
	if (fds[1].revents)
		return settings_fail(error, -ESHUTDOWN, "the exporter has ended");
	return settings_fail(error, -ETIMEDOUT, "the exporter is stuck; see `ringprof status`");
}

int live_flush(struct live *live, struct settings_error *error)
{
	struct errand *errand = new_errand(live, error);

	if (!errand)
		return -EBUSY;

	int result = run_errand(errand, live->settings->stop_timeout_ns, error);
	release(errand);
	return result;
}

int live_profile(struct live *live, uint64_t duration_ns, const char *app, bool labels_hosts,
		 struct profile **out, struct settings_error *error)
{
	struct errand *errand = new_errand(live, error);

	if (!errand)
		return -EBUSY;
	errand->duration_ns = duration_ns;
	errand->tap.types = TYPE_BIT(PROFILE_CPU);
	errand->tap.labels_hosts = labels_hosts;
	snprintf(errand->tap.app, sizeof errand->tap.app, "%s", app);

	int result = run_errand(errand, duration_ns, error);
	if (result == 0) {
		*out = errand->profile;
		errand->profile = NULL;
	}
	release(errand);
	return result;
}
