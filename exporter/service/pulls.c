#include "exporter/service/pulls.h"
#include "exporter/base/memory.h"
#include "exporter/service/tap.h"
#include "exporter/symbolize/naming.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define ERRAND_PATIENCE_NS (60 * NS_PER_SECOND)

/* Held by whoever asked, who may give up, and by the pipeline. */
struct errand {
	struct cds_wfcq_node node;
	struct cds_list_head link;
	struct live *live;
	_Atomic int references;
	_Atomic bool is_done;
	int done_fd; /* wakes whoever asked */

	uint64_t window_serial; /* of the flush that answers it */
	struct error failure;

	uint64_t duration_ns;
	uint64_t due_ns;
	struct tap tap; /* takes no types for a flush */
	struct profile *profile;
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
	/* Release: the profile and the failure. Partner: acquire in run_errand(). */
	atomic_store_explicit(&errand->is_done, true, memory_order_release);
	eventfd_write(errand->done_fd, 1);
	release(errand);
}

void live_errands_drop(struct live *live)
{
	struct errand *errand, *next;

	for (struct cds_wfcq_node *node; (node = queue_pop(&live->inbox, 0));)
		release(caa_container_of(node, struct errand, node));
	cds_list_splice(&live->flushes, &live->taps);
	cds_list_for_each_entry_safe (errand, next, &live->taps, link)
		release(errand);
}

void live_errands_observe(struct live *live, struct source *source,
			  const struct window_entry *entry)
{
	struct errand *errand;

	cds_list_for_each_entry (errand, &live->taps, link)
		if (errand->duration_ns)
			tap_add(&errand->tap, source, entry);
}

static void settle_host(void *window, struct host *host, int folder_fd, const char *name)
{
	(void)folder_fd, (void)name;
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

struct alloc_job {
	struct alloc_totals *totals;
	struct new_allocs *allocs;
};

/* On the output thread. */
static void name_new_allocs(void *context, struct symbolizer *symbolizer, const struct rules *rules)
{
	struct alloc_job *job = context;

	alloc_totals_add(job->totals, job->allocs, symbolizer, rules, clock_ns(CLOCK_MONOTONIC));
	new_allocs_free(job->allocs);
	free(job);
}

static void hand_over_new_allocs(struct live *live, struct output_stage *output)
{
	if (!live->new_allocs)
		return;

	struct alloc_job *context = memory_zeroed(1, sizeof *context);
	struct output_job *job = memory_zeroed(1, sizeof *job);
	*context = (struct alloc_job){&live->alloc_totals, live->new_allocs};
	live->new_allocs = NULL;
	job->side_task = name_new_allocs;
	job->side_context = context;
	output_stage_submit(output, job);
}

static bool wants_alloc_totals(const struct errand *errand)
{
	return errand->tap.types & TYPE_BIT(PROFILE_ALLOC) && !errand->duration_ns;
}

/* On the output thread. */
static void name_tap(void *context, struct symbolizer *symbolizer, const struct rules *rules)
{
	struct errand *errand = context;

	errand->profile = profile_new();
	errand->profile->period = NS_PER_SECOND / errand->live->settings->rate_hz;
	naming_add_window(symbolizer, errand->tap.window,
			  &(struct naming_target){.profile = errand->profile, .rules = rules}, 1);
	profile_settle_inherited(errand->profile);
	if (wants_alloc_totals(errand))
		alloc_totals_copy(&errand->live->alloc_totals, errand->tap.app, errand->profile);
	finish(errand);
}

static void copy_to_tap(void *tap, struct source *source, const struct window_entry *entry)
{
	tap_add(tap, source, entry);
}

/* What a host records, and what it has in use. */
static void add_state(void *context, struct host *host, int folder_fd, const char *name)
{
	(void)folder_fd, (void)name;
	struct errand *errand = context;
	struct tap *tap = &errand->tap;
	unsigned types = tap->types & profile_types_recorded(host->identity->profiles);

	if (host->ended || !tap_admits(tap, &host->source))
		return;
	tap->window->types |= types;
	if (types & TYPES_MEMORY)
		tap->window->heap_interval_bytes = host->identity->heap_interval_bytes;
	if (types & TYPE_BIT(PROFILE_INUSE)) {
		struct window *passage = window_new();

		passage->observer = &(struct window_observer){copy_to_tap, tap};
		host_peek_inuse(host, passage);
		window_free(passage);
	}
}

static void end_tap(struct drain_stage *drain, struct output_stage *output, struct errand *errand)
{
	struct output_job *job = memory_zeroed(1, sizeof *job);
	struct window *window = errand->tap.window;

	catch_up(drain);
	if (wants_alloc_totals(errand))
		hand_over_new_allocs(errand->live, output);
	ring_folder_visit(drain->rings, add_state, errand);
	cds_list_del(&errand->link);
	tap_fini(&errand->tap);
	window->end_ns =
		window->start_ns + errand->duration_ns + clock_ns(CLOCK_MONOTONIC) - errand->due_ns;
	window->period_ns = drain->window->period_ns;
	job->side_task = name_tap;
	job->side_context = errand;
	output_stage_submit(output, job);
}

bool live_errands_work(struct live *live, struct drain_stage *drain, struct output_stage *output,
		       uint64_t *next_ns, bool *wants_flush)
{
	struct errand *errand, *next;
	bool has_read = false;

	/* Once a window even if nobody asks, to let go of the files of hosts that have ended. */
	if (live->new_allocs_window != drain->window->serial)
		hand_over_new_allocs(live, output);
	live->new_allocs_window = drain->window->serial;
	for (struct cds_wfcq_node *node; (node = queue_pop(&live->inbox, 0));) {
		errand = caa_container_of(node, struct errand, node);
		if (errand->tap.types) {
			start_tap(live, drain, errand);
			has_read = true;
			continue;
		}
		errand->window_serial = drain->window->serial;
		cds_list_add_tail(&errand->link, &live->flushes);
		*wants_flush = true;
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
	return has_read;
}

void live_flushed(struct live *live, uint64_t window_serial, const char *failure)
{
	struct errand *errand, *next;

	cds_list_for_each_entry_safe (errand, next, &live->flushes, link) {
		if (errand->window_serial > window_serial)
			continue;
		cds_list_del(&errand->link);
		if (failure)
			error_set(&errand->failure, -EIO, "%s", failure);
		finish(errand);
	}
}

static struct errand *new_errand(struct live *live, struct error *error)
{
	int fd = -1;

	if (atomic_fetch_add(&live->errand_count, 1) < LIVE_MAX_ERRANDS)
		fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0) {
		atomic_fetch_sub(&live->errand_count, 1);
		error_set(error, -EBUSY, "the exporter has too many requests unanswered");
		return NULL;
	}

	struct errand *errand = memory_zeroed(1, sizeof *errand);
	errand->live = live;
	errand->references = 2;
	errand->done_fd = fd;
	return errand;
}

static int run_errand(struct errand *errand, uint64_t usual_ns, struct error *error)
{
	struct pollfd fds[] = {{.fd = errand->done_fd, .events = POLLIN},
			       {.fd = errand->live->stop_fd, .events = POLLIN}};

	queue_push(&errand->live->inbox, &errand->node);
	while (poll(fds, 2, (int)((usual_ns + ERRAND_PATIENCE_NS) / NS_PER_MS)) < 0 &&
	       errno == EINTR)
		;
	if (atomic_load_explicit(&errand->is_done, memory_order_acquire))
		return errand->failure.text[0] ? error_set(error, -EIO, "%s", errand->failure.text)
					       : 0;
	if (fds[1].revents)
		return error_set(error, -ESHUTDOWN, "the exporter has ended");
	return error_set(error, -ETIMEDOUT, "the exporter is stuck; see `ringprof status`");
}

int live_flush(struct live *live, struct error *error)
{
	struct errand *errand = new_errand(live, error);

	if (!errand)
		return -EBUSY;

	int result = run_errand(errand, live->settings->stop_timeout_ns, error);
	release(errand);
	return result;
}

int live_profile(struct live *live, unsigned types, uint64_t duration_ns, const char *app,
		 bool labels_hosts, struct profile **out, struct error *error)
{
	struct errand *errand = new_errand(live, error);

	if (!errand)
		return -EBUSY;
	errand->duration_ns = duration_ns;
	errand->tap.types = types;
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

int live_check_recorded(const struct profile *profile, const struct measure *measure,
			struct error *error)
{
	const char *kind = profile_type_table[measure->type].kind;

	if (profile->types & profile_types_of_same_kind(measure->type))
		return 0;
	return error_set(error, -ENOENT,
			 "no such host records a %s profile; start it with --profile %s or "
			 "RINGPROF_PROFILE=%s",
			 kind, kind, kind);
}
