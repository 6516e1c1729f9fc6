#include "exporter/pipeline/drain_stage.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/statvfs.h>

/* While this many wait for names, the open window stays open: its size is bounded, theirs too. */
#define MAX_WAITING_WINDOWS 2
#define EARLY_CLOSE_BYTES (WINDOW_MAX_BYTES / 4)
#define MAX_DEAD_BYTES (UINT64_C(256) << 20)

/* Dead rings may take half of the room that they and the free space make up. */
static void measure_room(struct drain_stage *stage)
{
	struct statvfs space;

	stage->max_dead_bytes = MAX_DEAD_BYTES;
	if (fstatvfs(stage->folder_fd, &space) < 0 || space.f_blocks == 0)
		return;

	uint64_t room =
		space.f_bavail * space.f_frsize + ring_folder_census(stage->rings)->dead_bytes;
	if (room / 2 < MAX_DEAD_BYTES)
		stage->max_dead_bytes = room / 2;
}

static void open_window(struct drain_stage *stage)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	const struct window_observer *observer = stage->window ? stage->window->observer : NULL;

	stage->window = window_new();
	stage->window->observer = observer;
	if (stage->keeps_timeline)
		stage->window->timeline = timeline_new();
	/* On the same beat as before, unless this window starts out of turn. */
	if (stage->close_due_ns > now_ns || now_ns - stage->close_due_ns > stage->interval_ns / 2)
		stage->close_due_ns = now_ns;
	stage->close_due_ns += stage->interval_ns;
}

/* Without a checkpoint to trust, any sample in the rings may have been sent already. */
static void skip_history(struct drain_stage *stage)
{
	struct window *skipped = window_new();

	ring_folder_complete(stage->rings, skipped, false);
	ring_folder_remove_dead(stage->rings, skipped->serial);
	stage->summary.weight = skipped->weight;
	log_message(LOG_WARNING,
		    "the last exporter left no usable checkpoint; skipping the %.2f s of CPU time "
		    "that the rings account for so far, so as to send nothing twice",
		    (double)skipped->weight / NS_PER_SECOND);
	window_free(skipped);
}

void drain_stage_init(struct drain_stage *stage, int folder_fd, const char *path, pid_t owner,
		      uint64_t interval_ns)
{
	struct checkpoint checkpoint;
	int result = checkpoint_load(&checkpoint, folder_fd);

	*stage = (struct drain_stage){
		.folder_fd = folder_fd,
		.interval_ns = interval_ns,
		.rings = ring_folder_new(folder_fd, path, owner),
		.summary = checkpoint.summary,
		.max_dead_bytes = MAX_DEAD_BYTES,
	};
	if (!owner)
		ring_folder_become_sidecar(stage->rings);
	ring_folder_restore(stage->rings, &checkpoint);
	checkpoint_fini(&checkpoint);
	if (stage->summary.weight)
		log_message(LOG_WARNING,
			    "carrying on from the checkpoint of an exporter that died");
	if (result < 0 && result != -ENOENT)
		skip_history(stage);
	window_clock_init(&stage->clock, clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
			  stage->summary.window_end_ns);
	open_window(stage);
}

void drain_stage_keep_timeline(struct drain_stage *stage)
{
	stage->keeps_timeline = true;
	stage->window->timeline = timeline_new();
}

void drain_stage_fini(struct drain_stage *stage)
{
	window_free(stage->window);
	ring_folder_free(stage->rings);
	*stage = (struct drain_stage){0};
}

static struct window *close_window(struct drain_stage *stage, bool in_full)
{
	struct window *window = stage->window;

	ring_folder_complete(stage->rings, window, in_full);
	window_clock_close(&stage->clock, clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
			   &window->start_ns, &window->end_ns);
	stage->summary.window_end_ns = window->end_ns;
	stage->summary.weight = profile_sum(stage->summary.weight, window->weight);
	open_window(stage);
	return window;
}

struct output_job *drain_stage_close(struct drain_stage *stage, bool in_full)
{
	struct output_job *job = memory_zeroed(1, sizeof *job);

	job->window = close_window(stage, in_full);
	job->checkpoint.summary = stage->summary;
	ring_folder_save(stage->rings, &job->checkpoint);
	stage->windows_waiting++;
	return job;
}

struct output_job *drain_stage_poll(struct drain_stage *stage, uint64_t *next_ns)
{
	const struct ring_census *census = ring_folder_census(stage->rings);
	struct output_job *job = NULL;

	*next_ns = ring_folder_poll(stage->rings, stage->window);
	if (census->dead_bytes)
		measure_room(stage);
	/* Naming has stalled. All that these rings held is in windows, and new hosts need the room.
	 */
	if (census->dead_bytes > stage->max_dead_bytes && stage->windows_waiting)
		ring_folder_remove_dead(stage->rings, stage->window->serial);
	if (stage->windows_waiting >= MAX_WAITING_WINDOWS)
		return NULL;

	if (clock_ns(CLOCK_MONOTONIC) >= stage->close_due_ns || stage->window->rings_are_filling ||
	    window_bytes(stage->window) > EARLY_CLOSE_BYTES ||
	    census->unclosed_bytes > stage->max_dead_bytes / 2) {
		job = drain_stage_close(stage, false);
		*next_ns = 0; /* closing may have met new rings */
	}
	if (*next_ns > stage->close_due_ns)
		*next_ns = stage->close_due_ns;
	return job;
}

void drain_stage_handed_on(struct drain_stage *stage, uint64_t window_serial)
{
	stage->windows_waiting--;
	ring_folder_remove_dead(stage->rings, window_serial);
}

void drain_stage_sign_off(struct drain_stage *stage)
{
	struct checkpoint checkpoint = {.summary.window_end_ns = stage->summary.window_end_ns};

	ring_folder_save(stage->rings, &checkpoint);
	checkpoint_save(&checkpoint, stage->folder_fd);
	checkpoint_fini(&checkpoint);
}
