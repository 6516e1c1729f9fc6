#include "collector/memory/watch.h"
#include "collector/base/kernel.h"
#include "collector/base/last_error.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/base/seccomp_filter.h"
#include "collector/memory/allocator.h"
#include "collector/memory/dump.h"
#include "collector/memory/jemalloc.h"
#include "collector/sampling/self.h"
#include "shm/memory/kernel_figures.h"
#include "shm/settings/table.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>

/* Dumps may take 1% of a core. That is more than the figures get, because a dump is the profile
 * itself. */
#define DUMP_PAUSE_PER_COST 100
/* However many requests come from outside, they take at most a tenth of a core. */
#define REQUEST_PAUSE_PER_COST 10
/* Once malloc_info has held glibc's locks for this long, we stop calling it, unless the user has
 * turned memory telemetry on explicitly. */
#define LONGEST_HOLD_NS (20 * NS_PER_MS)
/* malloc_info blocks malloc while it walks the free blocks, and we can't know beforehand how many
 * there are. A process with less memory than this can't have enough of them to matter. */
#define SMALL_PROCESS_BYTES (UINT64_C(4) << 20)
/* Waits for the helper thread need a timeout: it may be blocked on a lock that the exiting thread
 * holds. */
#define HELPER_TIMEOUT_NS (2 * NS_PER_SECOND)
#define WORK_POLL_NS NS_PER_MS
/* Even while no thread runs, the kernel may swap pages out, and the cgroup's figures change. */
#define LONGEST_REST_NS (60 * NS_PER_SECOND)
#define NOTHING_DUE_NS (3600 * NS_PER_SECOND)
/* Not /proc/self, whose files are empty once the main thread has ended. */
#define OWN_FOLDER "/proc/thread-self"
/* A deadline that selects every enabled task. A disabled one is due at UINT64_MAX. */
#define ALL_ENABLED_TASKS (UINT64_MAX - 1)

enum task {
	TASK_DUMP,
	TASK_GATHER,
	TASK_COUNT,
};

static struct {
	enum setting_switch telemetry;
	bool has_helper;
	bool uses_jemalloc;
	bool is_new; /* false when the next ring is a forked child's */
	uint64_t interval_ns;
	uint64_t sample_bytes; /* 0 leaves it to jemalloc's own options */
} options;

/* Owned by the helper thread once that is running. */
static struct watch {
	struct memory_section *section;
	uint64_t began_ns;
	uint64_t due_ns[TASK_COUNT];
	uint64_t done_ns[TASK_COUNT]; /* when each last began */
	uint64_t next_request_ns;
	bool is_requested;
	bool has_parents_samples;
	uint64_t serial; /* of the last reading */
} watch;

/* These outlast a ring, and a fork. jemalloc's totals are stale when an earlier ring has already
 * reported them. */
static bool has_stale_totals, was_active, is_too_slow;
static _Atomic bool is_profiling;

static _Atomic uint32_t requests, answers;
static _Atomic bool awaits_fork_handler;
static _Atomic bool is_forbidden, has_probed, is_task_running;

/* The system calls that the tasks need beyond the collector's usual ones. jemalloc makes most of
 * those for a dump. */
static const long calls[] = {SYS_read,    SYS_getrusage, SYS_memfd_create, SYS_write,
			     SYS_pread64, SYS_fcntl,     SYS_fstat,
#ifdef SYS_creat
			     SYS_creat,   SYS_open
#endif
};
#define FIGURE_CALLS 2 /* the rest are for dumps */

static size_t call_count(void)
{
	return options.uses_jemalloc ? sizeof calls / sizeof *calls : FIGURE_CALLS;
}

static bool is_allowed(void)
{
	if (!atomic_load(&is_forbidden) && !atomic_exchange(&has_probed, true) &&
	    !kernel_tolerates(calls, call_count()))
		atomic_store(&is_forbidden, true);
	return !atomic_load(&is_forbidden);
}

void memory_watch_before_filter(const struct sock_fprog *filter)
{
	/* If we have not probed the system calls yet, do it now: the probe forks, and the new
	 * filter may kill us for that. */
	bool passes = !options.has_helper || !process_is_ours() || is_allowed();

	for (size_t i = 0; i < call_count(); i++)
		passes &= seccomp_filter_allows(filter, calls[i]);
	if (passes)
		return;
	/* Sequentially consistent: either the task sees is_forbidden, or we see it running. */
	atomic_store(&is_forbidden, true);
	for (uint64_t waited_ns = 0;
	     waited_ns < HELPER_TIMEOUT_NS && atomic_load(&is_task_running) && process_is_ours();
	     waited_ns += WORK_POLL_NS)
		kernel_sleep_ns(WORK_POLL_NS);
}

void memory_watch_helper_begin(unsigned filter_count)
{
	static unsigned last_count;

	if (filter_count != last_count)
		atomic_store(&has_probed, false);
	last_count = filter_count;
}

bool memory_watch_needs_helper(const struct settings *settings)
{
	return settings->memory_telemetry == SWITCH_ON || settings_use_jemalloc(settings);
}

int memory_watch_plan(const struct settings *settings, bool has_helper, struct recording_plan *plan)
{
	options.telemetry = settings->memory_telemetry;
	options.has_helper = has_helper;
	options.is_new = true;
	recording.needs_helper = memory_watch_needs_helper(settings);
	options.uses_jemalloc = plan->has_dumps = settings_use_jemalloc(settings);
	options.interval_ns = settings->memory_interval_ns;
	options.sample_bytes =
		settings_is_given(settings, offsetof(struct settings, heap_interval_bytes))
			? settings->heap_interval_bytes
			: 0;
	atomic_store(&has_probed, false);
	if (options.uses_jemalloc || (has_helper && options.telemetry != SWITCH_OFF))
		allocator_find();
	if (!options.uses_jemalloc)
		return 0;

	enum jemalloc_state state = jemalloc_check();
	if (state != JEMALLOC_PROFILING && !(plan->identity.flags & SEGMENT_FROM_EXEC))
		return last_error_set(state == JEMALLOC_ABSENT ? -ENOENT : -ENOTSUP,
				      "heap-backend: %s", jemalloc_problem_text(state));

	uint64_t sample_bytes = state == JEMALLOC_PROFILING && !options.sample_bytes
					? jemalloc_interval_bytes()
					: settings->heap_interval_bytes;
	plan->identity.heap_interval_bytes = 1U << jemalloc_exponent_for(sample_bytes) % 32;
	return 0;
}

/* A fork handler. A dump can't distinguish inherited blocks from the child's own, and the parent
 * reports the inherited ones, so discard them. */
static void forget_parents_samples(void)
{
	if (atomic_load(&awaits_fork_handler) && process_is_ours())
		jemalloc_reset(jemalloc_interval_bytes());
	atomic_store(&awaits_fork_handler, false);
}

/* Must not run in a fork handler: jemalloc's locks may stay held until a later handler runs. */
static void start_profiling(void)
{
	static bool handles_forks;
	enum jemalloc_state state = jemalloc_check();

	atomic_store(&watch.section->jemalloc, state);
	if (state != JEMALLOC_PROFILING)
		return;

	uint64_t present_bytes = jemalloc_interval_bytes();
	uint64_t wanted_bytes = options.sample_bytes ? options.sample_bytes : present_bytes;
	if (jemalloc_exponent_for(wanted_bytes) != jemalloc_exponent_for(present_bytes) ||
	    watch.has_parents_samples || (has_stale_totals && jemalloc_accumulates()))
		jemalloc_reset(wanted_bytes);
	was_active = jemalloc_set_active(recording_state() == SEGMENT_RUNNING);
	has_stale_totals = true;
	/* jemalloc has registered its fork handler by now, so ours runs after it. */
	handles_forks = handles_forks || libc_at_fork(NULL, NULL, forget_parents_samples) == 0;
	is_profiling = handles_forks;
}

static void begin_with_jemalloc(void)
{
	if (options.is_new) {
		is_profiling = false;
		start_profiling();
	} else if (is_profiling) {
		atomic_store(&watch.section->jemalloc, JEMALLOC_PROFILING);
	} else { /* dump() will try again on the helper thread */
		watch.has_parents_samples = jemalloc_control();
	}
	options.is_new = false;
}

void memory_watch_begin(void)
{
	watch.section = recording.writer.memory;
	if (options.telemetry == SWITCH_OFF)
		atomic_store(&watch.section->gatherer, GATHERER_OFF);
	if (!options.has_helper)
		return;

	watch = (struct watch){.section = watch.section,
			       .began_ns = kernel_clock_ns(CLOCK_MONOTONIC)};
	uint64_t first_ns = watch.began_ns + memory_pause_ns(options.interval_ns, 0, 0, 0);
	for (enum task task = 0; task < TASK_COUNT; task++)
		watch.due_ns[task] = (task == TASK_DUMP ? options.uses_jemalloc
							: options.telemetry != SWITCH_OFF)
					     ? first_ns
					     : UINT64_MAX;
	atomic_store(&answers, atomic_load(&requests));
	if (options.telemetry != SWITCH_OFF)
		atomic_store(&watch.section->gatherer, GATHERER_HOST);
	dump_begin_ring();
	if (options.uses_jemalloc)
		begin_with_jemalloc();
}

bool memory_watch_is_worth_a_thread(void)
{
	return options.telemetry != SWITCH_OFF && (allocator_kind() == ALLOCATOR_KIND_JEMALLOC ||
						   allocator_kind() == ALLOCATOR_KIND_MIMALLOC);
}

void memory_watch_helper_abandon(void)
{
	if (!recording_enter())
		return;
	if (options.telemetry != SWITCH_OFF && !self_first_thread_has_ended())
		atomic_store(&watch.section->gatherer, GATHERER_NONE);
	recording_leave();
}

void memory_watch_after_fork(void)
{
	atomic_store(&is_task_running, false);
	atomic_store(&awaits_fork_handler, recording_is_open() && is_profiling);
}

void memory_watch_end(void)
{
	if (is_profiling)
		jemalloc_set_active(was_active);
	is_profiling = false;
}

void memory_watch_set_paused(bool paused)
{
	if (is_profiling)
		jemalloc_set_active(!paused);
}

static void dump(void)
{
	if (!is_profiling)
		start_profiling();
	if (is_profiling && !atomic_load(&awaits_fork_handler))
		atomic_store(&watch.section->jemalloc, is_allowed() && dump_publish(watch.section)
							       ? JEMALLOC_PROFILING
							       : JEMALLOC_DUMP_FAILED);
}

static bool may_ask_glibc(const struct memory_figures *process)
{
	if (options.telemetry == SWITCH_ON)
		return true;
	return !is_too_slow &&
	       (watch.is_requested ||
		(figures_have(process, PROCESS_ANONYMOUS) &&
		 process->values[PROCESS_ANONYMOUS] + process->values[PROCESS_SWAP] <
			 SMALL_PROCESS_BYTES));
}

static void ask_allocator(const struct memory_figures *process, struct memory_figures *figures)
{
	bool is_glibc = allocator_kind() == ALLOCATOR_KIND_GLIBC;
	uint64_t before_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (is_glibc && !may_ask_glibc(process)) {
		figures->kind = ALLOCATOR_KIND_GLIBC;
		figures->flags = MEMORY_TOO_SLOW;
		return;
	}
	allocator_read_figures(figures);
	is_too_slow |=
		is_glibc && kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns > LONGEST_HOLD_NS;
}

/* Reads all groups together, so that figures from different groups can be compared. */
static void gather(void)
{
	struct reading_slot slot = {.serial = watch.serial + 1};
	struct memory_figures *groups = slot.reading.groups;

	if (!is_allowed()) {
		atomic_store(&watch.section->gatherer, GATHERER_NONE);
		return;
	}
	for (unsigned group = 0; group < MEMORY_HEAP; group++)
		groups[group].time_ns = kernel_wall_time_ns();
	process_figures_read(OWN_FOLDER, &groups[MEMORY_PROCESS]);
	ask_allocator(&groups[MEMORY_PROCESS], &groups[MEMORY_ALLOCATOR]);
	cgroup_figures_read(OWN_FOLDER, OWN_FOLDER "/mountinfo", &groups[MEMORY_CGROUP]);
	slot.check = reading_slot_check(&slot);
	watch.section->readings[++watch.serial % 2] = slot;
}

/* Runs the tasks that are due by `due_by_ns`, and returns the CPU time that they took. */
static uint64_t run_tasks(uint64_t due_by_ns)
{
	uint64_t total_ns = 0;

	for (enum task task = 0; task < TASK_COUNT; task++) {
		if (watch.due_ns[task] > due_by_ns)
			continue;

		uint64_t before_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
		watch.done_ns[task] = kernel_clock_ns(CLOCK_MONOTONIC);
		atomic_store(&is_task_running, true);
		(task == TASK_DUMP ? dump : gather)();
		atomic_store(&is_task_running, false);

		uint64_t cost_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
		uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
		watch.due_ns[task] =
			now_ns + memory_pause_ns(options.interval_ns, now_ns - watch.began_ns,
						 cost_ns,
						 task == TASK_DUMP ? DUMP_PAUSE_PER_COST
								   : MEMORY_PAUSE_PER_COST);
		total_ns += cost_ns;
	}
	return total_ns;
}

bool memory_watch_helper_rests(uint64_t still_since_ns)
{
	if (!still_since_ns || atomic_load(&requests) != atomic_load(&answers))
		return false;

	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	for (enum task task = 0; task < TASK_COUNT; task++)
		if (watch.due_ns[task] != UINT64_MAX &&
		    (watch.done_ns[task] < still_since_ns ||
		     now_ns - watch.done_ns[task] > LONGEST_REST_NS))
			return false;
	return true;
}

uint64_t memory_watch_helper_run(void)
{
	uint32_t asked = atomic_load(&requests);
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = now_ns + NOTHING_DUE_NS;

	if (asked == atomic_load(&answers)) {
		run_tasks(now_ns);
	} else {
		run_tasks(ALL_ENABLED_TASKS);
		atomic_store(&answers, asked);
		raw_syscall(SYS_futex, &answers, FUTEX_WAKE_PRIVATE, INT_MAX);
	}
	for (enum task task = 0; task < TASK_COUNT; task++)
		if (watch.due_ns[task] < next_ns)
			next_ns = watch.due_ns[task];
	return next_ns > now_ns ? next_ns - now_ns : 0;
}

void memory_watch_refresh(void)
{
	if (kernel_clock_ns(CLOCK_MONOTONIC) >= watch.next_request_ns) {
		watch.is_requested = true;
		uint64_t cost_ns = run_tasks(ALL_ENABLED_TASKS);
		watch.is_requested = false;
		watch.next_request_ns =
			kernel_clock_ns(CLOCK_MONOTONIC) + cost_ns * REQUEST_PAUSE_PER_COST;
	}
}

static bool wants_final_reading(void)
{
	return (options.uses_jemalloc && jemalloc_control()) || options.telemetry == SWITCH_ON;
}

void memory_watch_helper_end(void)
{
	/* If the helper thread is ending because the host's last thread has, there will be none to
	 * ask at exit. So take the final reading now. */
	if (wants_final_reading() && self_first_thread_has_ended() && !self_awaits_last_thread())
		atomic_fetch_add(&requests, 1);
	if (atomic_load(&requests) != atomic_load(&answers))
		memory_watch_helper_run();
}

void memory_watch_flush(bool (*wake_helper)(void))
{
	if (!wants_final_reading() || !process_is_ours() || !recording_is_open())
		return;

	uint32_t ticket = atomic_fetch_add(&requests, 1) + 1;
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	if (!wake_helper())
		return;
	for (uint64_t end_ns = now_ns + HELPER_TIMEOUT_NS; now_ns < end_ns;
	     now_ns = kernel_clock_ns(CLOCK_MONOTONIC)) {
		struct timespec timeout = kernel_timespec(end_ns - now_ns);
		uint32_t answered = atomic_load(&answers);

		if ((int32_t)(answered - ticket) >= 0)
			return;
		raw_syscall(SYS_futex, &answers, FUTEX_WAIT_PRIVATE, answered, &timeout);
	}
}
