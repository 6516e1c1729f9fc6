#include "collector/control/helper.h"
#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/base/seccomp_filter.h"
#include "collector/control/link.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define STACK_BYTES (1024U * 1024)
#else
#define STACK_BYTES (256U * 1024)
#endif

#define LONGEST_START_NS (100 * NS_PER_MS)
#define LONGEST_CALL_WAIT_NS NS_PER_SECOND
#define LONGEST_LATE_START_NS (5 * NS_PER_SECOND)
#define LONGEST_EXIT_NS (5 * NS_PER_SECOND)
#define EXIT_POLL_NS 20000

#define IF_PRESENT __attribute__((weak, visibility("default")))
IF_PRESENT void leak_checks_pause(void) __asm__("__lsan_disable");
IF_PRESENT void leak_checks_resume(void) __asm__("__lsan_enable");

enum state {
	STATE_ABSENT,
	STATE_RUNNING,
	STATE_STOPPING, /* at a stop, or for helper_restart_around() */
	STATE_RETIRING,
};

enum call_state {
	CALL_NONE,
	CALL_WAITING,
	CALL_TAKEN,
};

static struct {
	const struct helper_job *job;
	uint64_t due_ns;
	_Atomic bool is_due_now;
} jobs[HELPER_MAX_JOBS];
static _Atomic size_t job_count;

/* libc's own functions, bypassing any sanitizer. A sanitizer would count our thread as one of the
 * host's, and ThreadSanitizer then forbids a forked child to start another. */
static __typeof__(pthread_create) *create_thread;
static __typeof__(pthread_join) *join_thread;
static size_t stack_bytes;

/* Held by whoever starts or ends the thread, or waits for it. The thread itself never takes it. */
static _Atomic int lifecycle_lock;
static pthread_t helper;
static bool needs_join;
static _Atomic uint32_t helper_tid;
static _Atomic uint64_t ended_ns;
static _Atomic int state;
static _Atomic int has_begun;
static _Atomic uint32_t wakeups;
static _Thread_local bool is_helper;

static struct {
	void (*function)(void *argument);
	void *argument;
	_Atomic int state;
} call;

/* Probing a system call under seccomp needs a fork, so the results are cached until a new filter is
 * installed. */
static _Atomic bool probes_are_valid;
static _Atomic unsigned filter_count;
static unsigned probed_filter_count;
static enum {
	OWN_TABLE_UNTRIED,
	OWN_TABLE_ALLOWED,
	OWN_TABLE_FORBIDDEN
} own_table;
static _Atomic bool filter_forbids_start;

static const char filter_reason[] = "its seccomp filter forbids calls that a thread needs";

void helper_prepare(void)
{
	/* glibc carves thread-local storage out of a thread's stack, and a host may have megabytes
	 * of it. */
	size_t (*least_stack)(const pthread_attr_t *) = libc_find_own("__pthread_get_minstack");
	pthread_attr_t defaults;

	create_thread = libc_find_own("pthread_create");
	join_thread = libc_find_own("pthread_join");
	pthread_attr_init(&defaults);
	stack_bytes = STACK_BYTES + (least_stack ? least_stack(&defaults) : 0);
	pthread_attr_destroy(&defaults);
}

void helper_probe_calls(void)
{
	if (atomic_load(&probes_are_valid))
		return;
	own_table = OWN_TABLE_UNTRIED;
	probed_filter_count = atomic_load(&filter_count);
	link_probe_calls();
	atomic_store(&probes_are_valid, true);
}

bool helper_probes_are_valid(void)
{
	return atomic_load(&probes_are_valid);
}

void helper_expect_filter(void)
{
	atomic_store(&probes_are_valid, false);
	atomic_fetch_add(&filter_count, 1);
}

bool helper_has_seen_filter(void)
{
	return atomic_load(&filter_count) != 0;
}

void helper_before_filter(const struct sock_fprog *filter, bool binds_helper)
{
	helper_expect_filter();
	if (!seccomp_filter_allows(filter, SYS_close_range))
		own_table = OWN_TABLE_FORBIDDEN;
	if (!seccomp_filter_lets_thread_start(filter))
		atomic_store(&filter_forbids_start, true);
	if (binds_helper && !seccomp_filter_lets_thread_run(filter))
		helper_retire(filter_reason);
}

/* The helper thread gets a private descriptor table only if we will be notified when the first
 * thread ends. Otherwise it might be the last thread left, and would run exit() and flush stdio
 * without the host's descriptors. */
static int first_thread_is_registered(void *unused)
{
	(void)unused;
	const struct thread *first = registry_find(kernel_pid());

	return first && !first->is_foreign;
}

static void take_own_descriptor_table(bool may_probe)
{
	bool is_wanted = lock_run(first_thread_is_registered, NULL);

	if (is_wanted && may_probe && own_table == OWN_TABLE_UNTRIED)
		own_table = kernel_allows(descriptors_leave_host) ? OWN_TABLE_ALLOWED
								  : OWN_TABLE_FORBIDDEN;
	descriptors_set_private(is_wanted && own_table == OWN_TABLE_ALLOWED &&
				descriptors_leave_host());
}

static void take_call(void)
{
	int waiting = CALL_WAITING;

	if (!atomic_compare_exchange_strong(&call.state, &waiting, CALL_TAKEN))
		return;
	call.function(call.argument);
	atomic_store(&call.state, CALL_NONE);
	raw_syscall(SYS_futex, &call.state, FUTEX_WAKE_PRIVATE, 1);
}

/* Returns the time at which the next job is due. */
static uint64_t run_due_jobs(void)
{
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = UINT64_MAX;

	for (size_t i = 0; i < job_count && atomic_load(&state) == STATE_RUNNING; i++) {
		if (atomic_exchange(&jobs[i].is_due_now, false) || jobs[i].due_ns <= now_ns) {
			uint64_t pause_ns = jobs[i].job->run();

			now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
			jobs[i].due_ns = now_ns + pause_ns;
		}
		if (jobs[i].due_ns < next_ns)
			next_ns = jobs[i].due_ns;
	}
	return next_ns;
}

static void serve_until(uint64_t end_ns, uint32_t seen_wakeups)
{
	for (uint64_t now_ns; atomic_load(&wakeups) == seen_wakeups &&
			      (now_ns = kernel_clock_ns(CLOCK_MONOTONIC)) < end_ns;) {
		struct timespec rest = kernel_timespec(end_ns - now_ns);

		if (!link_serve(end_ns - now_ns)) {
			raw_syscall(SYS_futex, &wakeups, FUTEX_WAIT_PRIVATE, seen_wakeups, &rest);
			return;
		}
	}
}

static void abandon_jobs(void)
{
	for (size_t i = 0; i < job_count; i++)
		if (jobs[i].job->abandon)
			jobs[i].job->abandon();
}

static int begin_own_time(void *unused)
{
	(void)unused;
	struct thread *mistaken = registry_find(kernel_tid());

	if (mistaken && mistaken->is_foreign)
		registry_remove(mistaken);
	own_time_begin_thread();
	return 0;
}

static int end_own_time(void *unused)
{
	(void)unused;
	own_time_end_thread();
	return 0;
}

static void run_helper(bool may_probe)
{
	is_helper = true;
	ringprof_heap_mute(); /* what this thread allocates is not the host's */
	/* libc's signal for setuid stays unblocked, because setuid() waits for every thread to
	 * handle it. */
	kernel_block_signals();
	kernel_change_mask(SIG_UNBLOCK, SIGNAL_BIT(LIBC_SETXID_SIGNAL));
	atomic_store(&helper_tid, kernel_tid());
	raw_syscall(SYS_prctl, PR_SET_NAME, "ringprof");
	lock_run(begin_own_time, NULL);
	if (may_probe)
		helper_probe_calls();
	take_own_descriptor_table(may_probe);
	link_listen();
	for (size_t i = 0; i < job_count; i++)
		if (jobs[i].job->begin)
			jobs[i].job->begin(probed_filter_count);
	atomic_store(&has_begun, 1);
	raw_syscall(SYS_futex, &has_begun, FUTEX_WAKE_PRIVATE, INT32_MAX);

	/* The wake-up count is read before the work, so that no wake-up is missed. */
	for (uint32_t seen = atomic_load(&wakeups); atomic_load(&state) == STATE_RUNNING;
	     seen = atomic_load(&wakeups)) {
		take_call();
		serve_until(run_due_jobs(), seen);
	}
	for (size_t i = 0; i < job_count; i++)
		if (jobs[i].job->end)
			jobs[i].job->end();
	link_close();
	if (atomic_load(&state) == STATE_RETIRING)
		abandon_jobs();
	lock_run(end_own_time, NULL);
	atomic_store(&ended_ns, kernel_clock_ns(CLOCK_MONOTONIC));
}

/* AddressSanitizer does not see this thread start, so the stack is still poisoned where its
 * previous owner left it so. */
__attribute__((no_sanitize("address"))) static void *enter_helper(void *may_probe)
{
#ifdef __SANITIZE_ADDRESS__
	ASAN_UNPOISON_MEMORY_REGION((char *)__builtin_frame_address(0) - STACK_BYTES / 2,
				    STACK_BYTES / 2);
#endif
	run_helper(may_probe);
	return NULL;
}

struct lifecycle {
	sigset_t mask;
	int cancel_state;
};

static void lock_lifecycle(struct lifecycle *saved)
{
	sigset_t all;

	/* Block through libc, which leaves its signal for setuid unblocked. A thread in setuid()
	 * waits for us to handle that signal, while it holds a lock that pthread_create needs. */
	sigfillset(&all);
	libc()->pthread_sigmask(SIG_SETMASK, &all, &saved->mask);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved->cancel_state);
	lock_take(&lifecycle_lock);
	ringprof_heap_mute();
}

static void unlock_lifecycle(const struct lifecycle *saved)
{
	ringprof_heap_unmute();
	lock_release(&lifecycle_lock);
	pthread_setcancelstate(saved->cancel_state, NULL);
	libc()->pthread_sigmask(SIG_SETMASK, &saved->mask, NULL);
}

static void report_absence(const char *reason)
{
	static const char opening[] = "has no helper thread, since ";
	static const char ending[] =
		". Without it, waiting shows as [unsampled], and `ringprof set` and "
		"the allocator's figures may not be had";
	char text[NOTICE_TEXT_BYTES];

	if (!reason || sizeof opening + strlen(reason) + sizeof ending > sizeof text)
		return;
	stpcpy(stpcpy(stpcpy(text, opening), reason), ending);
	recording_notice(text);
}

void helper_skip_start(const char *reason)
{
	report_absence(reason);
	abandon_jobs();
	job_count = 0;
}

/* LeakSanitizer does not know the thread, and would report what libc allocates for it. */
static int create_quietly(bool may_probe)
{
	pthread_attr_t attributes;

	if (!create_thread)
		return ENOSYS;
	pthread_attr_init(&attributes);
	/* Let libc allocate the stack. A forked child then reuses the stack of its parent's helper
	 * thread, and needs no malloc, whose lock may still be held. */
	pthread_attr_setstacksize(&attributes, stack_bytes);
	if (leak_checks_pause)
		leak_checks_pause();
	int error = create_thread(&helper, &attributes, enter_helper, may_probe ? &helper : NULL);
	if (leak_checks_resume)
		leak_checks_resume();
	pthread_attr_destroy(&attributes);
	return error;
}

static void await_start(uint64_t longest_ns)
{
	uint64_t end_ns = kernel_clock_ns(CLOCK_MONOTONIC) + longest_ns;

	for (uint64_t now_ns;
	     !atomic_load(&has_begun) && (now_ns = kernel_clock_ns(CLOCK_MONOTONIC)) < end_ns;) {
		struct timespec timeout = kernel_timespec(end_ns - now_ns);

		raw_syscall(SYS_futex, &has_begun, FUTEX_WAIT_PRIVATE, 0, &timeout);
	}
}

void helper_await_start(void)
{
	if (helper_is_running())
		await_start(LONGEST_LATE_START_NS);
}

/* Under the lifecycle's lock. */
static void create(bool may_probe)
{
	if (atomic_load(&filter_forbids_start)) {
		helper_skip_start(filter_reason);
		return;
	}
	for (size_t i = 0; i < job_count; i++)
		jobs[i].due_ns = 0;
	atomic_store(&has_begun, 0);
	atomic_store(&helper_tid, 0);
	atomic_store(&state, STATE_RUNNING);
	int error = create_quietly(may_probe);
	needs_join = error == 0;
	if (needs_join) {
		/* Wait for the thread to create its socket. A server's child process often changes
		 * its user or its root directory next, and then could not create it. */
		await_start(LONGEST_START_NS);
		return;
	}
	atomic_store(&state, STATE_ABSENT);
	helper_skip_start(
		error == EINVAL
			? "it has made a PID namespace for its children, and may start no thread"
			: "it is at its limit on processes (ulimit -u, or pids.max) or on memory");
}

static void wake(void)
{
	atomic_fetch_add(&wakeups, 1);
	raw_syscall(SYS_futex, &wakeups, FUTEX_WAKE_PRIVATE, 1);
	link_wake(atomic_load(&helper_tid));
}

static bool ask_to_exit(enum state how)
{
	int running = STATE_RUNNING;

	if (!atomic_compare_exchange_strong(&state, &running, how))
		return false;
	if (is_helper) /* it would exit with the wake signal still queued */
		atomic_fetch_add(&wakeups, 1);
	else
		wake();
	return true;
}

/* Under the lifecycle's lock. */
static void join(void)
{
	if (!needs_join)
		return;
	join_thread(helper, NULL);
	needs_join = false;
	atomic_store(&state, STATE_ABSENT);
	/* pthread_join returns while the kernel still counts the thread, so poll until its id is
	 * gone. The kernel takes a thread off all its lists in one step, under a lock that the
	 * rt_sigaction call below waits for. Don't poll for a thread that ended long ago: the host
	 * may have reused its id. */
	while (kernel_clock_ns(CLOCK_MONOTONIC) < atomic_load(&ended_ns) + LONGEST_EXIT_NS &&
	       raw_syscall(SYS_tgkill, kernel_pid(), atomic_load(&helper_tid), 0) == 0)
		kernel_sleep_ns(EXIT_POLL_NS);
	raw_syscall(SYS_rt_sigaction, SIGPROF, 0, 0, sizeof(uint64_t));
}

void helper_add_job(const struct helper_job *job)
{
	if (job_count == HELPER_MAX_JOBS)
		return;
	jobs[job_count].job = job;
	job_count++;
}

void helper_start(void)
{
	struct lifecycle saved;

	lock_lifecycle(&saved);
	create(true);
	unlock_lifecycle(&saved);
}

static bool end_thread(enum state how)
{
	struct lifecycle saved;

	lock_lifecycle(&saved);
	bool was_running = ask_to_exit(how);
	join();
	job_count = 0;
	unlock_lifecycle(&saved);
	return was_running;
}

void helper_stop(void)
{
	if (job_count)
		end_thread(STATE_STOPPING);
}

bool helper_retire(const char *reason)
{
	if (!helper_is_running() ||
	    !(is_helper ? ask_to_exit(STATE_RETIRING) : end_thread(STATE_RETIRING)))
		return false;
	report_absence(reason);
	return true;
}

bool helper_await_end(void)
{
	if (atomic_load(&state) != STATE_RETIRING || !process_is_ours())
		return false;
	end_thread(STATE_RETIRING);
	return true;
}

bool helper_is_running(void)
{
	return atomic_load(&state) == STATE_RUNNING && process_is_ours();
}

bool helper_is_calling_thread(void)
{
	return is_helper;
}

bool helper_run_job_now(const struct helper_job *job)
{
	if (!helper_is_running())
		return false;
	for (size_t i = 0; i < job_count; i++)
		if (jobs[i].job == job)
			atomic_store(&jobs[i].is_due_now, true);
	wake();
	return true;
}

bool helper_await_signals(uint64_t end_ns)
{
	return helper_is_running() && link_await_signals(atomic_load(&helper_tid), end_ns);
}

void helper_call(void (*function)(void *argument), void *argument)
{
	struct lifecycle saved;

	if (!helper_is_running())
		return;
	lock_lifecycle(&saved);
	call.function = function;
	call.argument = argument;
	atomic_store(&call.state, CALL_WAITING);
	wake();

	uint64_t deadline_ns = kernel_clock_ns(CLOCK_MONOTONIC) + LONGEST_CALL_WAIT_NS;
	for (int seen; (seen = atomic_load(&call.state)) != CALL_NONE;) {
		struct timespec timeout = kernel_timespec(10 * NS_PER_MS);

		if (seen == CALL_WAITING &&
		    (!helper_is_running() || kernel_clock_ns(CLOCK_MONOTONIC) > deadline_ns))
			atomic_compare_exchange_strong(&call.state, &seen, CALL_NONE);
		else
			raw_syscall(SYS_futex, &call.state, FUTEX_WAIT_PRIVATE, seen, &timeout);
	}
	unlock_lifecycle(&saved);
}

long helper_restart_around(long (*host_call)(void *argument), void *argument)
{
	struct lifecycle saved;

	/* A thread that is retiring must be waited for too, since the kernel counts it until it has
	 * gone. */
	if (atomic_load(&state) == STATE_ABSENT || !process_is_ours())
		return host_call(argument);

	int saved_errno = errno;
	lock_lifecycle(&saved);
	bool comes_back = ask_to_exit(STATE_STOPPING);
	join();
	errno = saved_errno;
	long result = host_call(argument);
	saved_errno = errno;
	/* Don't probe again: probing needs a fork, which a new filter may kill for.
	 * helper_before_filter() has read that filter instead. */
	if (comes_back)
		create(false);
	unlock_lifecycle(&saved);
	errno = saved_errno;
	return result;
}

void helper_after_fork(void)
{
	atomic_store(&state, STATE_ABSENT);
	atomic_store(&lifecycle_lock, 0);
	atomic_store(&call.state, CALL_NONE);
	needs_join = false;
	job_count = 0;
	descriptors_after_fork();
	link_close();
}
