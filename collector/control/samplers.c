#include "collector/control/samplers.h"
#include "collector/base/lock.h"
#include "collector/control/heap.h"
#include "collector/control/helper.h"
#include "collector/memory/watch.h"
#include "collector/spans/table.h"
#include "collector/wall/backoff.h"
#include "collector/wall/wall.h"

/* Any field may be left out. samplers.h says when each function is called. */
struct sampler {
	/* This group applies only if the ring records `profile`, or always if that is 0. */
	enum segment_profile profile;
	bool needs_timers;
	bool needs_helper;
	const struct timer_observer *observer; /* at most one sampler may have one */
	const struct helper_job *job;          /* periodic work on the helper thread */
	void (*take_task_file)(uint32_t tid, int fd);

	/* These are called even if the profile is off, since state can outlast a stop or a fork. */
	bool (*settings_need_helper)(const struct settings *settings);
	int (*plan)(const struct settings *settings, bool has_helper, struct recording_plan *plan);
	bool (*can_use_helper)(void);
	void (*set_paused)(bool paused);
	void (*before_filter)(const struct sock_fprog *filter);
	void (*steps[STEP_COUNT])(void);
};

static uint64_t run_memory_job(void)
{
	return memory_watch_helper_rests(backoff_still_since_ns()) ? helper_job_until_next_second()
								   : memory_watch_helper_run();
}

static const struct helper_job memory_job = {memory_watch_helper_begin, run_memory_job,
					     memory_watch_helper_end, memory_watch_helper_abandon};

static int run_memory_job_now(void *unused)
{
	(void)unused;
	return helper_run_job_now(&memory_job);
}

/* The lock is taken for its stack: the caller may be a handler with little stack left. */
static bool wake_memory_job(void)
{
	return lock_run(run_memory_job_now, NULL);
}

static void wait_for_memory_job(void)
{
	memory_watch_flush(wake_memory_job);
}

static uint64_t run_wall_job(void);
static const struct helper_job wall_job = {
	.begin = wall_polling_begin, .run = run_wall_job, .end = wall_polling_end};

static void wake_wall_job(void)
{
	helper_run_job_now(&wall_job);
}

static uint64_t run_wall_job(void)
{
	uint64_t pause_ns = wall_poll_threads(wake_wall_job);

	return pause_ns == WALL_LONGEST_PAUSE_NS ? helper_job_until_next_second() : pause_ns;
}

static const struct sampler samplers[] = {
	/* CPU time. It needs only the timers, which profiler.c arms and disarms as the ring's state
	 * changes. */
	{
		.profile = SEGMENT_PROFILE_CPU,
		.needs_timers = true,
	},
	/* Allocations and the live heap, by our own sampler. */
	{
		.profile = SEGMENT_PROFILE_HEAP,
		.plan = heap_plan,
		.steps[STEP_BEGIN] = heap_begin,
		.steps[STEP_AFTER_START] = heap_check_hooks,
		.steps[STEP_STATE_CHANGED] = heap_follow_state,
		.steps[STEP_BEFORE_END] = heap_warn_if_empty,
		.steps[STEP_END] = heap_end,
		.steps[STEP_FORK_RESET] = heap_after_fork,
	},
	/* Memory figures, and jemalloc's heap profile. */
	{
		.job = &memory_job,
		.settings_need_helper = memory_watch_needs_helper,
		.plan = memory_watch_plan,
		.can_use_helper = memory_watch_is_worth_a_thread,
		.set_paused = memory_watch_set_paused,
		.before_filter = memory_watch_before_filter,
		.steps[STEP_BEFORE_HELPER] = memory_watch_begin,
		.steps[STEP_GATHER] = memory_watch_refresh,
		.steps[STEP_WAIT_FOR_HELPER] = wait_for_memory_job,
		.steps[STEP_AFTER_HELPER] = memory_watch_end,
		.steps[STEP_FORK_END] = memory_watch_after_fork,
	},
	/* Spans. */
	{
		.steps[STEP_BEGIN] = span_table_open,
		.steps[STEP_END] = span_table_close,
	},
	/* Wall time. */
	{
		.profile = SEGMENT_PROFILE_WALL,
		.needs_timers = true,
		.needs_helper = true,
		.observer = &wall_observer,
		.job = &wall_job,
		.take_task_file = task_files_accept,
		.before_filter = task_files_before_filter,
		.steps[STEP_FLUSH] = wall_flush,
		.steps[STEP_FORK_BEGIN] = wall_after_fork,
	},
};

#define SAMPLER_COUNT (sizeof samplers / sizeof *samplers)
#define SAMPLERS_END (samplers + SAMPLER_COUNT)

_Static_assert(SAMPLER_COUNT + 2 <= HELPER_MAX_JOBS, "a job each, and two of profiler.c");

static bool is_on(const struct sampler *sampler, uint32_t profiles)
{
	return !sampler->profile || profiles & sampler->profile;
}

void samplers_run(enum sampler_step step)
{
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++)
		if (sampler->steps[step])
			sampler->steps[step]();
}

bool samplers_need_helper(const struct settings *settings)
{
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++)
		if ((sampler->needs_helper && is_on(sampler, settings->profiles)) ||
		    (sampler->settings_need_helper && sampler->settings_need_helper(settings)))
			return true;
	return false;
}

int samplers_plan(const struct settings *settings, bool has_helper, struct recording_plan *plan)
{
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++) {
		int result = sampler->plan ? sampler->plan(settings, has_helper, plan) : 0;

		if (result < 0)
			return result;
	}
	return 0;
}

bool samplers_can_use_helper(void)
{
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++)
		if (sampler->can_use_helper && sampler->can_use_helper())
			return true;
	return false;
}

void samplers_attach_to_timers(void)
{
	const struct timer_observer *observer = NULL;
	bool needs_timers = false;

	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++) {
		if (!is_on(sampler, recording.profiles))
			continue;
		needs_timers |= sampler->needs_timers;
		if (sampler->observer)
			observer = sampler->observer;
	}
	recording.observer = observer;
	recording.needs_timers = needs_timers;
}

static int gather(void)
{
	samplers_run(STEP_GATHER);
	return 0;
}

void samplers_fill_commands(struct link_commands *commands)
{
	commands->gather_memory = gather;
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++)
		if (sampler->take_task_file && is_on(sampler, recording.profiles))
			commands->take_task_file = sampler->take_task_file;
}

void samplers_add_jobs(void)
{
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++)
		if (sampler->job && is_on(sampler, recording.profiles))
			helper_add_job(sampler->job);
}

void samplers_set_paused(bool paused)
{
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++)
		if (sampler->set_paused)
			sampler->set_paused(paused);
}

void samplers_before_filter(const struct sock_fprog *filter)
{
	for (const struct sampler *sampler = samplers; sampler < SAMPLERS_END; sampler++)
		if (sampler->before_filter)
			sampler->before_filter(filter);
}
