#include "exporter/service/drain.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/log.h"
#include "exporter/output/files/output.h"
#include "exporter/service/window_clock.h"
#include "exporter/source/rings/unprofiled.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/statvfs.h>

/* While this many wait for names, the open window stays open. That bounds our memory. */
#define MAX_UNCOMMITTED 2
#define EARLY_CLOSE_BYTES (WINDOW_MAX_BYTES / 4)
#define MAX_DEAD_BYTES (UINT64_C(256) << 20)

struct drain {
	struct drain_status status;
	struct unprofiled *unprofiled; /* NULL unless `ringprof run` has a command */
	struct sink sink;
	struct window *window; /* gets every event, but of the heap only final readings */
	/* Gets the readings of running hosts as a window closes. The next ones will replace them.
	 */
	struct window *running_heaps;
	uint64_t interval_start_ns; /* 0 until a window has closed within this interval */
	int folder_fd;
	uint64_t interval_ns;
	bool keeps_timeline;
	bool keeps_trace;
	struct window_clock clock;
	uint64_t close_due_ns;
	uint64_t max_dead_bytes;
};

static void take(void *context, const struct event *event)
{
	struct drain *drain = context;

	if (!event_is_gauge(event) || event->roles & READING_FINAL)
		window_add(drain->window, event);
	else if (event->roles & READING_OF_INTERVAL)
		window_add(drain->running_heaps, event);
}

/* Dead rings may take half of the room that they and the free space make up. */
static void measure_room(struct drain *drain)
{
	struct statvfs space;

	drain->max_dead_bytes = MAX_DEAD_BYTES;
	if (fstatvfs(drain->folder_fd, &space) < 0 || space.f_blocks == 0)
		return;

	uint64_t room = space.f_bavail * space.f_frsize +
			ring_folder_status(drain->status.rings)->dead_bytes;
	drain->max_dead_bytes = MIN(room / 2, MAX_DEAD_BYTES);
}

static void open_window(struct drain *drain)
{
	drain->window = window_new();
	if (drain->keeps_timeline)
		drain->window->timeline = timeline_new();
	if (drain->keeps_trace)
		drain->window->trace = trace_new();
}

static void begin_interval(struct drain *drain)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	/* Intervals follow each other without drift, unless this one starts early or very late. */
	if (drain->close_due_ns > now_ns || now_ns - drain->close_due_ns > drain->interval_ns / 2)
		drain->close_due_ns = now_ns;
	drain->close_due_ns += drain->interval_ns;
	drain->interval_start_ns = 0;
}

static void count_skipped(void *context, const struct event *event)
{
	uint64_t *weight = &((struct checkpoint_summary *)context)->weights[event->type];

	if (!event_is_gauge(event) || (event->roles & READING_FINAL && !event_is_inherited(event)))
		*weight = profile_sum(*weight, event->weight);
}

/* Without a checkpoint to trust, any sample in the rings may have been sent already. */
static void skip_history(struct drain *drain)
{
	struct sinks *sinks = ring_folder_sinks(drain->status.rings);
	const struct sink counter = {count_skipped, &drain->status.summary,
				     .kinds = EVENTS_WITH_WEIGHT};

	sinks_add(sinks, &counter);
	ring_folder_catch_up(drain->status.rings, false);
	sinks_fini(sinks);
	ring_folder_remove_dead(drain->status.rings,
				ring_folder_status(drain->status.rings)->window_number);
	ring_folder_begin_window(drain->status.rings);
	log_message(LOG_WARNING,
		    "the last exporter left no usable checkpoint; skipping the %.2f s of CPU time "
		    "and all else that the rings account for so far, so as to send nothing twice",
		    (double)drain->status.summary.weights[PROFILE_CPU] / NS_PER_SECOND);
}

struct drain *drain_new(const struct service_config *config)
{
	const struct settings *settings = config->settings;
	const struct served_folder *folder = config->folder;
	AUTO(checkpoint) checkpoint = {0};
	int result = checkpoint_load(&checkpoint, folder->fd);
	struct drain *drain = MEMORY_NEW(
		drain,
		.status = {ring_folder_new(folder->fd, folder->path, config->owner,
					   &settings->tags),
			   checkpoint.summary, 0},
		.folder_fd = folder->fd, .interval_ns = settings->interval_ns,
		.keeps_timeline = output_needs_timeline(settings),
		.keeps_trace = output_needs_trace(settings), .max_dead_bytes = MAX_DEAD_BYTES);

	/* The spool counts a window's age from its start, so a long one could expire as it closes.
	 */
	if (settings->server)
		drain->interval_ns = MIN(settings->interval_ns, settings->spool_max_age_ns / 2);
	if (!config->owner)
		ring_folder_become_sidecar(drain->status.rings);
	/* The command's CPU time is read from /proc. */
	if (config->command && process_own_pid_namespace())
		ring_folder_guess_execs(drain->status.rings);
	ring_folder_restore(drain->status.rings, &checkpoint);
	if (checkpoint_summary_has_weight(&drain->status.summary))
		log_message(LOG_WARNING,
			    "carrying on from the checkpoint of an exporter that died");
	if (result < 0 && result != -ENOENT)
		skip_history(drain);
	window_clock_init(&drain->clock, clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
			  drain->status.summary.window_end_ns);
	drain->sink = (struct sink){take, drain, EVENTS_OF_PROFILES};
	if (drain->keeps_trace)
		drain->sink.kinds |= EVENTS_OF_TRACES;
	sinks_add(ring_folder_sinks(drain->status.rings), &drain->sink);
	open_window(drain);
	begin_interval(drain);
	if (config->command)
		drain->unprofiled = unprofiled_new(
			config->command_settings, folder->path, config->owner, config->command,
			checkpoint_summary_has_weight(&drain->status.summary));
	return drain;
}

void drain_free(struct drain *drain)
{
	window_free(drain->window);
	unprofiled_free(drain->unprofiled);
	ring_folder_free(drain->status.rings);
	free(drain);
}

const struct drain_status *drain_status(const struct drain *drain)
{
	return &drain->status;
}

const struct window *drain_open_window(const struct drain *drain)
{
	return drain->window;
}

bool drain_is_idle(const struct drain *drain)
{
	return !drain->window->samples.count && !drain->status.uncommitted &&
	       !drain->interval_start_ns;
}

static struct window *read_running_heaps(struct drain *drain, const struct window *closed)
{
	struct window *heaps = drain->running_heaps = window_new();

	heaps->start_ns = closed->start_ns;
	heaps->end_ns = closed->end_ns;
	ring_folder_read_heaps(drain->status.rings);
	drain->running_heaps = NULL;
	return heaps;
}

struct closed_window drain_close(struct drain *drain, enum close_reason reason)
{
	const struct ring_folder_status *status = ring_folder_status(drain->status.rings);
	struct window *window = drain->window;
	struct closed_window closed = {.number = status->window_number, .window = window};

	if (drain->unprofiled && reason != CLOSE_EARLY)
		unprofiled_account(drain->unprofiled, drain->status.rings);
	ring_folder_catch_up(drain->status.rings, reason == CLOSE_FOR_GOOD);
	window_clock_close(&drain->clock, clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
			   &window->start_ns, &window->end_ns);
	drain->status.summary.window_end_ns = window->end_ns;
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		drain->status.summary.weights[type] =
			profile_sum(drain->status.summary.weights[type], window->weights[type]);

	/* An interval outlasts a window only if it has a heap, perhaps of a host that has ended. */
	bool has_heap = window->types & TYPES_MEMORY || drain->interval_start_ns;
	if (!drain->interval_start_ns)
		drain->interval_start_ns = window->start_ns;
	closed.interval_start_ns = drain->interval_start_ns;
	closed.ends_interval = reason == CLOSE_RELEASE
				       ? status->running == 0
				       : reason != CLOSE_EARLY && reason != CLOSE_FLUSH;
	if (has_heap && reason != CLOSE_EARLY)
		closed.running_heaps = read_running_heaps(drain, window);
	closed.checkpoint.summary = drain->status.summary;
	ring_folder_save(drain->status.rings, &closed.checkpoint);
	ring_folder_begin_window(drain->status.rings);
	open_window(drain);
	/* A server gets the heap once an interval, so frequent flushes must not put that off. */
	if (!has_heap || closed.ends_interval)
		begin_interval(drain);
	drain->status.uncommitted++;
	return closed;
}

bool drain_poll(struct drain *drain, struct closed_window *closed, uint64_t *next_ns)
{
	const struct ring_folder_status *status = ring_folder_status(drain->status.rings);

	*next_ns = ring_folder_poll(drain->status.rings);
	if (drain->unprofiled) {
		uint64_t watch_ns = unprofiled_watch(drain->unprofiled, drain->status.rings);

		*next_ns = MIN(*next_ns, watch_ns);
	}
	if (status->dead_bytes)
		measure_room(drain);
	/* Naming has stalled. Windows have all that these rings held, and new hosts need room. */
	if (status->dead_bytes > drain->max_dead_bytes && drain->status.uncommitted)
		ring_folder_remove_dead(drain->status.rings, status->window_number);
	if (drain->status.uncommitted >= MAX_UNCOMMITTED)
		return false;

	bool is_due = clock_ns(CLOCK_MONOTONIC) >= drain->close_due_ns;
	if (!is_due && !status->is_filling && window_bytes(drain->window) <= EARLY_CLOSE_BYTES &&
	    status->unclosed_bytes <= drain->max_dead_bytes / 2) {
		*next_ns = MIN(*next_ns, drain->close_due_ns);
		return false;
	}
	*closed = drain_close(drain, is_due ? CLOSE_DUE : CLOSE_EARLY);
	*next_ns = 0; /* closing may have found new rings */
	return true;
}

void drain_note_committed(struct drain *drain, uint64_t window_number)
{
	drain->status.uncommitted--;
	ring_folder_remove_dead(drain->status.rings, window_number);
}

void drain_save_last_checkpoint(struct drain *drain)
{
	struct checkpoint checkpoint = {.summary.window_end_ns =
						drain->status.summary.window_end_ns};

	ring_folder_save(drain->status.rings, &checkpoint);
	checkpoint_save(&checkpoint, drain->folder_fd);
	checkpoint_fini(&checkpoint);
}
