#include "collector/control/heap.h"
#include "collector/base/last_error.h"
#include "collector/base/process.h"
#include "collector/control/notice.h"
#include "collector/heap/sampler.h"
#include "collector/heap/shared.h"
#include "collector/heap/work_stack.h"
#include "shm/session/refusal.h"

#include <stdlib.h>

static uint32_t planned_interval;
static bool may_warn;
static _Atomic bool hooks_are_loaded;

int heap_plan(const struct settings *settings, bool has_helper, struct recording_plan *plan)
{
	(void)has_helper;
	bool is_wanted = settings->profiles & SEGMENT_PROFILE_HEAP &&
			 settings->heap_backend == HEAP_BACKEND_SAMPLER;

	planned_interval = is_wanted ? (uint32_t)settings->heap_interval_bytes : 0;
	plan->live_bytes = is_wanted ? (uint32_t)settings->ring_max_bytes : 0;
	may_warn = is_wanted && settings->log_level >= LOG_WARNING;
	if (!is_wanted)
		return 0;
	plan->identity.heap_interval_bytes = planned_interval;

	int result = live_prepare(plan->live_bytes);
	if (result == 0)
		result = work_stack_prepare();
	if (result < 0)
		return last_error_set(result, "can't make the heap profile's tables: %s",
				      session_refusal_text(result));
	return 0;
}

static void set_paused(bool paused)
{
	/* A host that takes requests through its ring keeps the countdown running while paused. The
	 * samples are dropped, but each one checks for a request to resume. */
	heap_sampler_set_interval(paused && !recording.serve_request ? 0 : planned_interval);
}

void heap_begin(void)
{
	if (!planned_interval)
		return;
	heap_sampler_reset();
	live_mirror_to(&recording.writer);
	set_paused(recording_state() == SEGMENT_PAUSED);
}

void heap_follow_state(void)
{
	set_paused(recording_state() != SEGMENT_RUNNING);
}

void heap_end(void)
{
	heap_sampler_set_interval(0);
	live_mirror_to(NULL);
}

void heap_after_fork(void)
{
	heap_sampler_set_interval(0);
	work_stack_release_all();
	live_after_fork();
}

/* Tests with a real allocation. Comparing addresses would not work, because a program's `malloc`
 * may be a stub that jumps anywhere. */
static bool malloc_reaches_hooks(void)
{
	void *(*volatile allocate)(size_t) = malloc;

	ringprof_heap_mute();
	heap_drop_countdown();
	free(allocate(1));
	ringprof_heap_unmute();
	return ringprof_private_heap_thread.drawn_interval != 0;
}

void heap_check_hooks(void)
{
	if (!may_warn || !hooks_are_loaded || heap_is_off() || malloc_reaches_hooks())
		return;
	may_warn = false;
	notice_about_program(
		"malloc is left out of the heap profile of",
		"libringprof-heap.so came too late to stand in front of the allocator; "
		"preload it or link it first, and link the allocator as a shared library");
}

void heap_warn_if_empty(void)
{
	if (!may_warn || hooks_are_loaded || heap_sampler_has_seen_allocation() ||
	    !process_is_ours() || !recording_is_open())
		return;
	may_warn = false;
	notice_about_program("nothing is in the heap profile of",
			     "link or preload libringprof-heap.so, or call ringprof_heap_alloc");
}

void heap_note_hooks_loaded(void)
{
	hooks_are_loaded = true;
	heap_check_hooks();
}
