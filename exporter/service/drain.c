#include "exporter/service/drain.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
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

static void open_window(struct drain_stage *stage, bool keeps_beat)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	const struct window_observer *observer = stage->window ? stage->window->observer : NULL;

	stage->window = window_new();
	stage->window->observer = observer;
	if (stage->keeps_timeline)
		stage->window->timeline = timeline_new();
	/* What is in use is read on the beat, which then must not be put off again and again. */
	if (keeps_beat)
		return;
	/* On the same beat as before, unless this window starts out of turn. */
	if (stage->close_due_ns > now_ns || now_ns - stage->close_due_ns > stage->interval_ns / 2)
		stage->close_due_ns = now_ns;
	stage->close_due_ns += stage->interval_ns;
	stage->beat_start_ns = 0;
}

/* Without a checkpoint to trust, any sample in the rings may have been sent already. */
static void skip_history(struct drain_stage *stage)
{
	struct window *skipped = window_new();

	ring_folder_complete(stage->rings, skipped, false);
	ring_folder_remove_dead(stage->rings, skipped->serial);
	memcpy(stage->summary.weights, skipped->weights, sizeof skipped->weights);
	log_message(LOG_WARNING,
		    "the last exporter left no usable checkpoint; skipping the %.2f s of CPU time "
		    "and all else that the rings account for so far, so as to send nothing twice",
		    (double)skipped->weights[PROFILE_CPU] / NS_PER_SECOND);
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
	if (checkpoint_summary_has_weight(&stage->summary))
		log_message(LOG_WARNING,
			    "carrying on from the checkpoint of an exporter that died");
	if (result < 0 && result != -ENOENT)
		skip_history(stage);
	window_clock_init(&stage->clock, clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
			  stage->summary.window_end_ns);
	open_window(stage, false);
}

void drain_stage_keep_timeline(struct drain_stage *stage)
{
	stage->keeps_timeline = true;
	stage->window->timeline = timeline_new();
}

void drain_stage_fini(struct drain_stage *stage)
{
	window_free(stage->window);
	unprofiled_free(stage->unprofiled);
	ring_folder_free(stage->rings);
	*stage = (struct drain_stage){0};
}

static struct window *read_inuse(struct drain_stage *stage, const struct window *closed)
{
	struct window *inuse = window_new();

	inuse->start_ns = closed->start_ns;
	inuse->end_ns = closed->end_ns;
	ring_folder_read_inuse(stage->rings, inuse);
	return inuse;
}

struct output_job *drain_stage_close(struct drain_stage *stage, enum close_reason reason)
{
	struct output_job *job = memory_zeroed(1, sizeof *job);
	struct window *window = job->window = stage->window;

	if (stage->unprofiled && reason != CLOSE_EARLY)
		unprofiled_book(stage->unprofiled, stage->rings, window);
	ring_folder_complete(stage->rings, window, reason == CLOSE_FOR_GOOD);
	window_clock_close(&stage->clock, clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
			   &window->start_ns, &window->end_ns);
	stage->summary.window_end_ns = window->end_ns;
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		stage->summary.weights[type] =
			profile_sum(stage->summary.weights[type], window->weights[type]);

	/* A beat is kept only for a heap, which may be that of a host that has ended since. */
	bool has_heap = window->types & TYPES_MEMORY || stage->beat_start_ns;
	if (!stage->beat_start_ns)
		stage->beat_start_ns = window->start_ns;
	job->interval_start_ns = stage->beat_start_ns;
	job->ends_interval = reason == CLOSE_RELEASE
				     ? ring_folder_census(stage->rings)->live == 0
				     : reason != CLOSE_EARLY && reason != CLOSE_FLUSH;
	if (has_heap && reason != CLOSE_EARLY)
		job->inuse = read_inuse(stage, window);
	open_window(stage, has_heap && !job->ends_interval);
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
	if (stage->unprofiled) {
		uint64_t look_ns = unprofiled_watch(stage->unprofiled, stage->rings);

		*next_ns = look_ns < *next_ns ? look_ns : *next_ns;
	}
	if (census->dead_bytes)
		measure_room(stage);
	/* Naming has stalled. All that these rings held is in windows, and new hosts need the room.
	 */
	if (census->dead_bytes > stage->max_dead_bytes && stage->windows_waiting)
		ring_folder_remove_dead(stage->rings, stage->window->serial);
	if (stage->windows_waiting >= MAX_WAITING_WINDOWS)
		return NULL;

	bool is_due = clock_ns(CLOCK_MONOTONIC) >= stage->close_due_ns;
	if (is_due || stage->window->rings_are_filling ||
	    window_bytes(stage->window) > EARLY_CLOSE_BYTES ||
	    census->unclosed_bytes > stage->max_dead_bytes / 2) {
		job = drain_stage_close(stage, is_due ? CLOSE_DUE : CLOSE_EARLY);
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
