/*
 * The table of samplers. profiler.c starts, pauses, forks and ends them through these functions,
 * and knows none of them by name. To add a sampler, add an entry in samplers.c.
 */
#ifndef COLLECTOR_CONTROL_SAMPLERS_H
#define COLLECTOR_CONTROL_SAMPLERS_H

#include "collector/control/link.h"
#include "collector/sampling/recording.h"
#include "shm/settings/settings.h"

/* The points at which a sampler can have a function called. Those marked "locked" run under the
 * collector's lock, and must not allocate. */
enum sampler_step {
	/* Starting, in this order. */
	STEP_BEGIN,         /* locked; for each new ring, once its timers are armed */
	STEP_AFTER_START,   /* not in a forked child */
	STEP_BEFORE_HELPER, /* for each new ring, before its helper thread starts, if it gets one */

	/* Locked, after a request to pause or resume; perhaps in a handler. recording_state() has
	 * the outcome. */
	STEP_STATE_CHANGED,
	/* On the helper thread: an exporter has asked for fresh memory figures. */
	STEP_GATHER,

	/* Writing out what is held back, in this order, for a flush and at exit. Both may run in a
	 * handler that calls _exit. */
	STEP_WAIT_FOR_HELPER, /* also when profiling stops; the helper thread is still running */
	STEP_FLUSH,           /* locked */

	/* Ending, in this order. Only the first runs at exit. The first two may run with no ring.
	 */
	STEP_BEFORE_END,   /* the host has called ringprof_stop() or exit() */
	STEP_AFTER_HELPER, /* the helper thread has ended */
	STEP_END,          /* locked; the timers are gone, and the ring is still open */

	/* In the fork handler of every child, in this order. The child's STEP_BEGIN comes before
	 * the last. */
	STEP_FORK_BEGIN,
	STEP_FORK_RESET, /* locked; the parent's ring is closed, and the child has none yet */
	STEP_FORK_END,   /* recording_is_open() says whether the child is profiled */

	STEP_COUNT,
};

/* Calls each sampler's function for this step, in the order of the table. */
void samplers_run(enum sampler_step step);

/* Whether these settings can't be served without the helper thread. */
bool samplers_need_helper(const struct settings *settings);
/* Ordinary thread, before the ring is made. Each sampler reads its settings and adds to the plan.
 * A failure sets the last error. */
int samplers_plan(const struct settings *settings, bool has_helper, struct recording_plan *plan);
/* After samplers_plan(). Whether a helper thread that runs for another reason is worth keeping. */
bool samplers_can_use_helper(void);

/* Under the lock, with a new ring, before any timer is armed. */
void samplers_attach_to_timers(void);
/* For each new ring. Fills in the commands that samplers serve. */
void samplers_fill_commands(struct link_commands *commands);
/* For each new ring, before its helper thread starts. */
void samplers_add_jobs(void);
/* Not under the lock, after a pause or resume that did not come through the ring. */
void samplers_set_paused(bool paused);
/* Any thread. The host is about to install this seccomp filter. */
void samplers_before_filter(const struct sock_fprog *filter);

#endif
