#include "collector/control/profiler.h"
#include "collector/base/kernel.h"
#include "collector/base/last_error.h"
#include "collector/base/libc.h"
#include "collector/base/linkage.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/control/helper.h"
#include "collector/control/housekeeping.h"
#include "collector/control/link.h"
#include "collector/control/plan.h"
#include "collector/control/process_limit.h"
#include "collector/control/rights.h"
#include "collector/control/samplers.h"
#include "collector/sampling/handler.h"
#include "collector/sampling/interrupted_call.h"
#include "collector/sampling/limit_notices.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/relay.h"
#include "collector/sampling/self.h"
#include "collector/sampling/stack.h"
#include "collector/sampling/timer.h"
#include "collector/unwind/libunwind_mode.h"
#include "collector/unwind/modules.h"
#include "shm/ring/ring_request.h"
#include "shm/session/host_socket.h"
#include "shm/session/refusal.h"

/* Kept for forked children, which can't read settings: that allocates. */
static struct recording_plan plan;
static bool follows_forks;
static bool wants_helper;
/* The helper thread is wanted only until a sidecar can see this process. */
static bool helps_only_sidecar;
static bool has_sidecar;
static bool is_paused;
static bool is_turned_on;
/* Before Linux 5, a signal during fork restarts it, so ticks could keep a large fork from ever
 * finishing. */
static bool ticks_restart_forks;

/* The CPU clocks when the collector began to initialize. */
static struct {
	uint64_t process_ns;
	uint64_t thread_ns;
} at_load;

/* State that is carried across one fork. */
static _Thread_local struct {
	uint64_t blocked_signal; /* as a mask; 0 unless we have blocked it */
	bool shut_gate;
	bool is_interposed;
	bool had_helper;
	bool needs_helper_services;
} forking;

static bool starts_with_program(void)
{
	return plan.identity.flags & SEGMENT_FROM_EXEC;
}

static int open_ring(void *unused)
{
	(void)unused;
	own_memory_on_refusal(limit_notice_memory);
	return recording_open(&plan,
			      starts_with_program() ? at_load.process_ns
						    : kernel_clock_ns(CLOCK_PROCESS_CPUTIME_ID),
			      WRITER_FIRST_LANES);
}

/* Records as [ringprof] the calling thread's CPU time between `since_ns` on its clock and the start
 * of its timer. */
static void record_own_start(uint64_t since_ns)
{
	if (self_thread && self_thread->is_accounting && self_thread->accounted_ns > since_ns)
		own_time_record(self_thread->accounted_ns - since_ns);
}

int profiler_open(const struct settings *settings, const char *folder, bool from_exec)
{
	int result = unwind_prepare(settings->unwinder);

	if (result < 0)
		return result;
	/* Unless we interpose prctl, we miss any new seccomp filter, and PR_SET_TSC, which makes
	 * reading the fast clock fault. */
	if (startup_modules_interposed())
		kernel_find_fast_clock();
	else
		interrupted_call_give_up();
	ticks_restart_forks = kernel_major_version() < 5;
	plan_recording(&plan, settings, folder, from_exec);
	recording.wants_native_frames = settings->native_frames;
	follows_forks = settings->subprocesses;
	has_sidecar = settings->sidecar && strcmp(settings->sidecar, folder) == 0;
	/* If our pthread_create is not interposed, only the helper thread can find new threads. */
	bool needs_helper =
		settings->helper_thread == SWITCH_ON || samplers_need_helper(settings) ||
		(settings->helper_thread == SWITCH_AUTO && !startup_modules_interposed());
	wants_helper = needs_helper || (settings->helper_thread == SWITCH_AUTO && has_sidecar);
	result = samplers_plan(settings, wants_helper, &plan);
	if (result < 0)
		return result;
	helps_only_sidecar = wants_helper && !needs_helper && !samplers_can_use_helper();
	if (wants_helper)
		helper_prepare();

	relay_begin(startup_modules_interposed());
	result = lock_run(open_ring, NULL);
	if (result < 0)
		return last_error_set(result, "can't make a ring in %s: %s", folder,
				      session_refusal_text(result));
	return 0;
}

static void serve_request(void);

/* A paused host without the helper thread keeps its timers, because its ticks check for a request
 * to resume. */
static void set_sampling(bool is_on)
{
	if (registry_is_sampling())
		registry_stop_sampling();
	recording.discards_ticks = !is_on || !recording.needs_timers;
	if (is_on || recording.serve_request)
		registry_start_sampling();
}

/* For each new ring. Declares whether the host serves requests that are written to the ring. */
static void take_requests(void)
{
	recording.serve_request = helps_only_sidecar ? serve_request : NULL;
	atomic_store(&recording.writer.header->status.takes_requests, helps_only_sidecar);
}

static int begin_sampling(void *unused)
{
	(void)unused;
	int result = handler_install();

	if (result < 0)
		return result;
	if (self_thread)
		thread_install_signal_stack(self_thread);
	samplers_attach_to_timers();
	take_requests();
	stack_find_binding();
	registry_discover();
	is_paused = false;
	set_sampling(true);
	if (starts_with_program())
		record_own_start(at_load.thread_ns);
	samplers_run(STEP_BEGIN);
	return 0;
}

/* Disarming the timers records each thread's time at the old rate, so the totals stay exact. */
static int set_period(void *period_ns)
{
	bool was_sampling = registry_is_sampling();

	if (!recording_is_open())
		return -ESRCH;
	if (was_sampling)
		registry_stop_sampling();
	plan.period_ns = *(uint64_t *)period_ns;
	recording_set_period(plan.period_ns);
	if (was_sampling)
		registry_start_sampling();
	return 0;
}

/* Children that are forked later inherit the new rate. */
static int set_rate(uint32_t rate_hz)
{
	return lock_run(set_period, &(uint64_t){NS_PER_SECOND / rate_hz});
}

static void start_helper_services(bool may_start_thread)
{
	struct link_commands commands = {.set_paused = profiler_set_paused, .set_rate = set_rate};

	samplers_fill_commands(&commands);
	link_init(plan.folder, recording.id, has_sidecar, commands);
	samplers_run(STEP_BEFORE_HELPER);
	if (has_sidecar)
		helper_probe_calls();
	if (!wants_helper) {
		link_send_files();
		return;
	}
	helper_add_job(&rights_job);
	samplers_add_jobs();
	helper_add_job(housekeeping_job(helps_only_sidecar));

	if (helps_only_sidecar && link_hand_over(false)) {
		helper_skip_start(NULL);
		return;
	}
	process_limit_watch(plan.folder);
	if (!may_start_thread || process_limit_is_near()) {
		helper_skip_start(may_start_thread ? PROCESS_LIMIT_REASON : "its parent had none");
		link_send_files();
	} else {
		helper_start();
	}
}

/* Any thread, even in a handler. Sends a sidecar the files that it lacks. */
static void send_remaining_files(void)
{
	if (helper_probes_are_valid())
		link_send_files();
}

int profiler_begin(void)
{
	self_register();
	int result = lock_run(begin_sampling, NULL);

	if (result < 0)
		return last_error_set(result, "can't install a handler for SIGPROF: %s",
				      strerror(-result));
	if (starts_with_program())
		self_open_timer_signal();
	samplers_run(STEP_AFTER_START);
	start_helper_services(true);
	return 0;
}

static int end_sampling(void *unused)
{
	(void)unused;
	if (!recording_is_open())
		return 0;

	bool all_idle = registry_stop_sampling();
	samplers_run(STEP_END);
	recording_set_state(SEGMENT_STOPPED);
	if (all_idle)
		recording_close();
	else /* a thread is stuck in the handler, so the ring stays mapped */
		recording_forget();
	return 0;
}

void profiler_end(void)
{
	samplers_run(STEP_WAIT_FOR_HELPER);
	if (recording_is_open())
		send_remaining_files();
	helper_stop();
	samplers_run(STEP_AFTER_HELPER);
	lock_run(end_sampling, NULL);
}

static int note_filter(void *unused)
{
	(void)unused;
	if (recording_is_open())
		writer_count(&recording.writer, COUNTER_FILTER_FORBIDS, 1);
	return 0;
}

void profiler_retire(void)
{
	if (!process_is_ours())
		return;
	lock_run(note_filter, NULL);
	profiler_end();
	relay_end();
	rights_end();
	ticks_restart_forks = false;
	process_disown();
}

static int set_paused(void *argument)
{
	bool paused = *(bool *)argument;

	if (!recording_is_open())
		return -ESRCH;
	if (paused && recording_state() == SEGMENT_RUNNING) {
		is_paused = true;
		set_sampling(false);
		recording_set_state(SEGMENT_PAUSED);
	} else if (!paused && recording_state() == SEGMENT_PAUSED) {
		is_paused = false;
		recording_set_state(SEGMENT_RUNNING);
		if (!handler_was_displaced())
			set_sampling(true);
	}
	samplers_run(STEP_STATE_CHANGED);
	return 0;
}

static int execute_request(void *unused)
{
	(void)unused;
	if (!recording_is_open() || !recording_has_request())
		return 0;

	struct segment_status *status = &recording.writer.header->status;
	union ring_request_word asked = {.word = atomic_load(&status->request)};
	uint16_t rate_hz = asked.request.rate_hz;

	if (rate_hz >= 1 && rate_hz <= HOST_MAX_RATE_HZ)
		set_period(&(uint64_t){NS_PER_SECOND / rate_hz});
	if (asked.request.state)
		set_paused(&(bool){asked.request.state == SEGMENT_PAUSED});
	atomic_store(&status->served_request, asked.word);
	return 0;
}

/* Safe in a handler: the lock's holder has its signals blocked, and never waits for a lock of the
 * host's. */
static void serve_request(void)
{
	lock_run(execute_request, NULL);
}

int profiler_set_paused(bool paused)
{
	int result = lock_run(set_paused, &paused);

	if (result == 0)
		samplers_set_paused(paused);
	return result;
}

static int flush(void *unused)
{
	(void)unused;
	samplers_run(STEP_FLUSH);
	own_time_flush();
	return 0;
}

void profiler_flush(void)
{
	samplers_run(STEP_WAIT_FOR_HELPER);
	lock_run(flush, NULL);
}

static int read_counters(void *argument)
{
	struct ringprof_counters *counters = argument;
	const struct segment_writer *writer = &recording.writer;
	const struct lane_pool *pool = writer_pool(&recording.writer, RECORD_CPU);

	if (!recording_is_open())
		return -ESRCH;
	for (uint32_t i = 0; i < pool->count; i++) {
		counters->records += writer->heads[writer->pooled_lanes[pool->first + i]].records;
		counters->cpu_ns += writer->heads[writer->pooled_lanes[pool->first + i]].weight;
	}
	counters->dropped_records = writer->header->status.counters[COUNTER_DROPPED_RECORDS];
	counters->dropped_cpu_ns = writer->header->status.counters[COUNTER_DROPPED_CPU_NS];
	counters->threads_unarmed = writer->header->status.counters[COUNTER_THREADS_UNARMED];
	counters->threads = registry_count();
	return 0;
}

int profiler_read_counters(struct ringprof_counters *counters)
{
	return lock_run(read_counters, counters);
}

enum unwinder_kind profiler_unwinder(void)
{
	return process_is_ours() && recording_is_open() ? recording.unwinder : 0;
}

static int mark_exited(void *status)
{
	if (recording_is_open()) {
		samplers_run(STEP_FLUSH);
		own_time_flush();
		send_remaining_files(); /* here, so that it runs on the lock's stack */
		atomic_store(&recording.writer.header->status.exit_status, *(int *)status & 0xff);
		recording_set_state(SEGMENT_EXITED);
	}
	return 0;
}

static int stop_at_exit(void *status)
{
	if (recording_is_open())
		registry_stop_sampling();
	return mark_exited(status);
}

/* Joining the helper thread is not safe everywhere that a process may exit. So it is done only
 * under valgrind, which reports a running thread's memory as a leak. */
static void let_helper_finish(void)
{
	samplers_run(STEP_WAIT_FOR_HELPER);
	if (kernel_is_valgrind() && process_is_ours())
		helper_stop();
}

void profiler_on_exit(int status)
{
	samplers_run(STEP_BEFORE_END);
	let_helper_finish();
	if (process_is_ours())
		lock_run(stop_at_exit, &status);
}

/* Even a handler can take the lock: its holder has its signals blocked, and never waits for a lock
 * of the host's. Other threads keep their timers, and the exporter accounts for their remaining
 * time. */
void profiler_on_sudden_exit(int status)
{
	let_helper_finish();
	if (process_is_ours() && recording_is_open())
		lock_run(mark_exited, &status);
}

static void before_fork(void)
{
	/* An idle host may not have seen a request in its ring yet. Serve it now, so that the child
	 * inherits the result. */
	if (helps_only_sidecar && process_is_ours())
		serve_request();
	uint64_t tick =
		SIGNAL_BIT(self_thread && self_thread->timer_signal ? self_thread->timer_signal
								    : TIMER_SIGNAL);
	forking.blocked_signal =
		ticks_restart_forks ? tick & ~kernel_change_mask(SIG_BLOCK, tick) : 0;
	forking.shut_gate = libunwind_mode_before_fork();
	forking.had_helper = helper_is_running();
}

static void after_fork(void)
{
	libunwind_mode_after_fork(forking.shut_gate);
	if (forking.blocked_signal)
		kernel_change_mask(SIG_UNBLOCK, forking.blocked_signal);
}

static int follow_into_child(void *unused)
{
	(void)unused;
	uint64_t since_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	bool was_open = recording_is_open();
	bool was_sampling = registry_is_sampling() && !is_paused;

	recording_forget();
	own_memory_after_fork();
	atomic_store(&recording.users, 0);
	samplers_run(STEP_FORK_RESET);
	self_register_after_fork();
	if (!was_open || !follows_forks)
		return 0;

	/* One lane for now: most children exec at once. The rest come with the first samples. */
	plan.identity.flags = (plan.identity.flags & ~SEGMENT_FROM_EXEC) | SEGMENT_FORKED;
	int result = recording_open(&plan, 0, 1);
	if (result < 0) {
		session_refusal_leave(plan.folder, result);
		return 0;
	}
	take_requests();
	is_paused = !was_sampling;
	set_sampling(was_sampling);
	record_own_start(since_ns);
	if (!was_sampling)
		recording_set_state(SEGMENT_PAUSED);
	samplers_run(STEP_BEGIN);
	return 1;
}

static void after_fork_in_child(void)
{
	int saved_errno = errno;

	process_claim();
	if (!process_is_ours())
		return;
	lock_reset();
	helper_after_fork();
	samplers_run(STEP_FORK_BEGIN);
	ringprof_heap_mute();
	forking.needs_helper_services = lock_run(follow_into_child, NULL) > 0;
	samplers_run(STEP_FORK_END);
	/* If the allocator's fork handler runs after ours, malloc is still locked here. A thread
	 * can then start only by reusing the stack of the parent's helper thread. */
	if (forking.needs_helper_services && !forking.is_interposed)
		start_helper_services(forking.had_helper);
	ringprof_heap_unmute();
	after_fork();
	errno = saved_errno;
}

pid_t profiler_fork(void)
{
	forking.is_interposed = true;
	forking.needs_helper_services = false;
	pid_t child = libc()->fork();
	int saved_errno = errno;

	forking.is_interposed = false;
	if (child == 0 && forking.needs_helper_services && recording_is_open()) {
		ringprof_heap_mute();
		start_helper_services(true);
		ringprof_heap_unmute();
	}
	errno = saved_errno;
	return child;
}

static void init_once(void)
{
	at_load.process_ns = kernel_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	at_load.thread_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	libc();
	kernel_look_for_valgrind();
	if (libc_is_foreign() || settings_disabled_by_environment() ||
	    (linkage_is_static() && linkage_defers_to_shared()))
		return;
	self_init(helper_stop);
	if (libc_at_fork(before_fork, after_fork, after_fork_in_child) != 0)
		return;
	libc_check_mlockall();
	process_claim();
	if (kernel_tid() == kernel_pid())
		self_register(); /* so that we are notified if it ends before the others */
	is_turned_on = true;
}

bool profiler_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_once);
	return is_turned_on;
}
