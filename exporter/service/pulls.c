#include "exporter/service/pulls.h"

#include "exporter/base/memory.h"
#include "exporter/service/alloc_totals.h"
#include "exporter/symbolize/naming.h"
#include "shm/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <urcu/list.h>

struct pull {
	struct naming_job naming;
	struct cds_list_head link;
	struct pulls *pulls;
	struct message *message;
	struct window *window;
	uint64_t due_ns;
};

struct pulls {
	struct sink sink;
	const struct settings *settings;
	struct drain *drain;
	struct ring_folder *rings;
	struct output_thread *output;
	struct cds_list_head under_way;
	struct new_allocs new_allocs;
	uint64_t new_allocs_window;       /* the one that was open when they were last submitted */
	struct alloc_totals alloc_totals; /* the output thread's */
};

struct alloc_job {
	struct naming_job naming;
	struct alloc_totals *totals;
	struct new_allocs allocs;
};

static bool admits(const struct pull *pull, const struct host *host)
{
	const char *app = pull->message->pull.app;

	return !*app || strcmp(app, host->identity->app) == 0;
}

static void add_to_pull(void *context, const struct event *event)
{
	struct pull *pull = context;

	if (!(pull->message->pull.types & TYPE_BIT(event->type)) || !admits(pull, event->host))
		return;

	/* Wall time is recorded a few periods late. What a pull gains by that at its start, it
	 * loses at its end. Anything older, as from a host that was stopped, is not its part. */
	uint64_t from_ns = pull->window->start_ns - cpu_thread_slack_ns(event->host->period_ns);
	struct event part = *event;

	if (event->type == PROFILE_WALL && event->kind == EVENT_SAMPLE &&
	    event->since_ns < MIN(from_ns, event->time_ns))
		event_cut_sample(&part, MIN(from_ns, event->time_ns), event->time_ns);
	window_add(pull->window, &part);
}

static void take(void *context, const struct event *event)
{
	struct pulls *pulls = context;
	struct pull *pull;

	if (event_is_gauge(event))
		return;
	if (event->type == PROFILE_ALLOC && pulls->settings->listen)
		new_allocs_add(&pulls->new_allocs, event);
	cds_list_for_each_entry (pull, &pulls->under_way, link)
		if (pull->message->pull.duration_ns)
			add_to_pull(pull, event);
}

struct pulls *pulls_new(const struct settings *settings, struct drain *drain,
			struct output_thread *output)
{
	struct pulls *pulls = MEMORY_NEW(pulls, .settings = settings, .drain = drain,
					 .rings = drain_status(drain)->rings, .output = output,
					 .alloc_totals.max_bytes = ALLOC_TOTALS_MAX_BYTES);

	pulls->sink = (struct sink){take, pulls, EVENTS_WITH_WEIGHT};
	CDS_INIT_LIST_HEAD(&pulls->under_way);
	sinks_add(ring_folder_sinks(pulls->rings), &pulls->sink);
	return pulls;
}

static void free_pull(struct pull *pull)
{
	window_free(pull->window);
	free(pull);
}

void pulls_free(struct pulls *pulls)
{
	struct pull *pull, *next;

	if (!pulls)
		return;
	cds_list_for_each_entry_safe (pull, next, &pulls->under_way, link) {
		message_release(pull->message);
		free_pull(pull);
	}
	new_allocs_fini(&pulls->new_allocs);
	alloc_totals_fini(&pulls->alloc_totals);
	free(pulls);
}

void pulls_begin(struct pulls *pulls, struct message *message)
{
	struct pull *pull =
		MEMORY_NEW(pull, .pulls = pulls, .message = message, .window = window_new());

	/* At both ends of a pull, so that it gets the CPU time of its own duration and no other. */
	ring_folder_reconcile(pulls->rings);
	pull->window->labels_hosts = message->pull.labels_hosts;
	pull->window->start_ns = clock_ns(CLOCK_REALTIME);
	pull->due_ns = clock_ns(CLOCK_MONOTONIC) + message->pull.duration_ns;
	cds_list_add_tail(&pull->link, &pulls->under_way);
}

/* On the output thread. */
static void name_new_allocs(struct job *base)
{
	struct alloc_job *job = (struct alloc_job *)base;

	alloc_totals_add(job->totals, &job->allocs, job->naming.symbolizer, job->naming.rules,
			 clock_ns(CLOCK_MONOTONIC));
	new_allocs_fini(&job->allocs);
	free(job);
}

static void submit_new_allocs(struct pulls *pulls)
{
	if (!pulls->new_allocs.keys.count)
		return;

	struct alloc_job *job =
		MEMORY_NEW(alloc_job, .totals = &pulls->alloc_totals, .allocs = pulls->new_allocs);
	pulls->new_allocs = (struct new_allocs){0};
	output_thread_submit_job(pulls->output, &job->naming, name_new_allocs);
}

static bool wants_alloc_totals(const struct pull_request *request)
{
	return request->types & TYPE_BIT(PROFILE_ALLOC) && !request->duration_ns;
}

/* On the output thread. */
static void name_pull(struct job *job)
{
	struct pull *pull = (struct pull *)job;
	struct message *message = pull->message;
	struct naming_target target = {profile_new_at_rate(pull->pulls->settings->rate_hz),
				       .rules = pull->naming.rules};

	naming_add_window(pull->naming.symbolizer, pull->window,
			  (struct naming_target *[]){&target}, 1);
	live_heap_merge(&target.heap, target.profile);
	if (wants_alloc_totals(&message->pull))
		alloc_totals_copy(&pull->pulls->alloc_totals, message->pull.app, target.profile);
	message->profile = target.profile;
	target.profile = NULL;
	naming_target_fini(&target);
	message_answer(message);
	free_pull(pull);
}

/* Adds the types that a host records. Returns whether the pull needs its live heap. */
static bool add_types(void *context, const struct host *host)
{
	struct pull *pull = context;
	unsigned types = admits(pull, host)
				 ? pull->message->pull.types &
					   profile_types_recorded(host->identity->profiles)
				 : 0;

	pull->window->types |= types;
	if (types & TYPES_MEMORY)
		pull->window->heap_interval_bytes = host->identity->heap_interval_bytes;
	return types & TYPE_BIT(PROFILE_INUSE);
}

static void end_pull(struct pulls *pulls, struct pull *pull)
{
	const struct pull_request *request = &pull->message->pull;
	struct window *window = pull->window;

	ring_folder_reconcile(pulls->rings);
	if (wants_alloc_totals(request))
		submit_new_allocs(pulls);
	ring_folder_peek_heaps(pulls->rings, &(struct sink){add_to_pull, pull, EVENTS_WITH_WEIGHT},
			       add_types);
	cds_list_del(&pull->link);
	window->end_ns =
		window->start_ns + request->duration_ns + clock_ns(CLOCK_MONOTONIC) - pull->due_ns;
	window->period_ns = drain_open_window(pulls->drain)->period_ns;
	output_thread_submit_job(pulls->output, &pull->naming, name_pull);
}

uint64_t pulls_poll(struct pulls *pulls)
{
	uint64_t window_number = ring_folder_status(pulls->rings)->window_number;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = UINT64_MAX;
	struct pull *pull, *next;

	/* Once a window even if nobody asks, so that the files of ended hosts are closed. */
	if (pulls->new_allocs_window != window_number)
		submit_new_allocs(pulls);
	pulls->new_allocs_window = window_number;
	cds_list_for_each_entry_safe (pull, next, &pulls->under_way, link) {
		next_ns = pull->due_ns <= now_ns ? 0 : MIN(next_ns, pull->due_ns);
		if (pull->due_ns <= now_ns)
			end_pull(pulls, pull);
	}
	return next_ns;
}
