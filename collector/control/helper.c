#include "collector/control/helper.h"
#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/control/link.h"
#include "collector/sampling/handler.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/self.h"
#include "collector/sampling/stack.h"
#include "collector/unwind/modules.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define USED_STACK_BYTES (512U * 1024)
#endif

#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)
/* When our pthread_create or a binding meets the threads anyway. Hundreds of hosts may share a
 * machine. */
#define RELAXED_PAUSE_NS (250 * NS_PER_MS)
/* Under a binding, while the number of threads stays the same. */
#define CALM_PAUSE_NS NS_PER_SECOND
#define LOOKS_UNTIL_CALM 20
#define LONGEST_START_NS (100 * NS_PER_MS)
/* A look costs about a microsecond a thread; this keeps it near a thousandth of a core. */
#define PAUSE_PER_THREAD_NS NS_PER_MS
#define MAX_DUTIES 8

static struct {
	const struct duty *duty;
	uint64_t due_ns;
} duties[MAX_DUTIES];
static size_t duty_count;
static const struct duty *_Atomic hastened;

static pthread_t helper;
static _Atomic bool is_running;
static _Atomic int must_stop;
static _Atomic int is_listening;
static struct {
	int threads;
	unsigned looks;
} unchanged;

/* Under a seccomp filter each trial costs a fork, so the verdicts last until a new filter may come.
 */
static _Atomic bool verdicts_hold;
static _Atomic unsigned filter_count;
static bool may_leave_descriptors;

static void try_system_calls(bool wants_own_table)
{
	static bool tried_leaving;

	if (!atomic_load(&verdicts_hold)) {
		tried_leaving = false;
		link_set_allowed(kernel_allows(link_try_calls));
		atomic_store(&verdicts_hold, true);
	}
	if (wants_own_table && !tried_leaving) {
		may_leave_descriptors = kernel_allows(descriptors_leave_host);
		tried_leaving = true;
	}
}

/* The first thread stays listed, as a zombie, after it ends; its link to the program is gone. */
static bool first_thread_has_ended(void)
{
	char letter;

	return raw_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &letter, 1) == -ENOENT &&
	       raw_syscall(SYS_faccessat, AT_FDCWD, "/proc/self", F_OK) == 0;
}

static int look_around(void *unused)
{
	(void)unused;
	/* A sidecar can't read our CPU clock, and there may be no samples to bring it. */
	if (recording_is_open() && recording_state() == SEGMENT_RUNNING)
		recording_set_state(SEGMENT_RUNNING);
	if (!registry_is_sampling())
		return 0;
	if (handler_was_displaced()) {
		/* Our ticks would reach a handler that doesn't expect them. */
		registry_stop_sampling();
		writer_count(&recording.writer, COUNTER_HANDLER_DISPLACED, 1);
		return 0;
	}
	return (int)registry_discover();
}

/* Otherwise we might be the last thread, and run exit() and its flushes without the host's files.
 */
static int hears_of_first_threads_end(void *unused)
{
	(void)unused;
	const struct thread *first = registry_find(kernel_pid());

	return first && !first->is_foreign;
}

static uint64_t keep_house(void)
{
	bool meets_threads = startup_modules_interposed() || atomic_load(&stack_interpreter);
	uint64_t least_ns = meets_threads ? RELAXED_PAUSE_NS : SHORTEST_PAUSE_NS;

	/* A process whose first thread has ended lasts until its last one does: that must not be
	 * us. */
	if (first_thread_has_ended() && !self_awaits_last_thread()) {
		atomic_store(&must_stop, 1);
		return 0;
	}
	link_listen();
	link_keep_up();

	int threads = lock_run(look_around, NULL);
	unchanged.looks = threads == unchanged.threads ? unchanged.looks + 1 : 0;
	unchanged.threads = threads;
	if (unchanged.looks > LOOKS_UNTIL_CALM && atomic_load(&stack_interpreter) &&
	    !link_has_sidecar())
		least_ns = CALM_PAUSE_NS;
	return least_ns + threads * PAUSE_PER_THREAD_NS;
}

/* Returns when the next one is due. */
static uint64_t do_duties(void)
{
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = UINT64_MAX;
	const struct duty *urgent = atomic_exchange(&hastened, NULL);

	for (size_t i = 0; i < duty_count; i++) {
		if (duties[i].due_ns <= now_ns || duties[i].duty == urgent) {
			uint64_t pause_ns = duties[i].duty->run();

			now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
			duties[i].due_ns = now_ns + pause_ns;
		}
		if (duties[i].due_ns < next_ns)
			next_ns = duties[i].due_ns;
	}
	return next_ns;
}

static void serve_until(uint64_t end_ns)
{
	for (uint64_t now_ns; !atomic_load(&must_stop) && !atomic_load(&hastened) &&
			      (now_ns = kernel_clock_ns(CLOCK_MONOTONIC)) < end_ns;) {
		struct timespec rest = kernel_timespec(end_ns - now_ns);

		if (!link_serve(end_ns - now_ns)) {
			raw_syscall(SYS_futex, &must_stop, FUTEX_WAIT_PRIVATE, 0, &rest);
			return;
		}
	}
}

static void *run_helper(void *unused)
{
	ringprof_heap_mute(); /* what this thread allocates is not the host's */
	raw_syscall(SYS_prctl, PR_SET_NAME, "ringprof");
	bool wants_own_table = lock_run(hears_of_first_threads_end, NULL);
	try_system_calls(wants_own_table);
	descriptors_set_private(wants_own_table && may_leave_descriptors &&
				descriptors_leave_host());
	link_listen();
	for (size_t i = 0; i < duty_count; i++)
		if (duties[i].duty->begin)
			duties[i].duty->begin(atomic_load(&filter_count));
	atomic_store(&is_listening, 1);
	raw_syscall(SYS_futex, &is_listening, FUTEX_WAKE_PRIVATE, 1);

	while (!atomic_load(&must_stop))
		serve_until(do_duties());
	for (size_t i = 0; i < duty_count; i++)
		if (duties[i].duty->end)
			duties[i].duty->end();
	link_close();
	return unused;
}

/* AddressSanitizer does not see this thread start. In a forked child it would take the marks that
 * the stack's last owner left for ours. */
__attribute__((no_sanitize("address"))) static void *enter_helper(void *unused)
{
#ifdef __SANITIZE_ADDRESS__
	ASAN_UNPOISON_MEMORY_REGION((char *)__builtin_frame_address(0) - USED_STACK_BYTES,
				    USED_STACK_BYTES);
#endif
	return run_helper(unused);
}

void helper_add_duty(const struct duty *duty)
{
	if (duty_count == MAX_DUTIES)
		return;
	duties[duty_count].duty = duty;
	duties[duty_count++].due_ns = 0;
}

void helper_start(void)
{
	static const struct duty housekeeping = {.run = keep_house};
	sigset_t all;
	sigset_t earlier;

	helper_add_duty(&housekeeping);
	unchanged.looks = 0;
	/* Through libc, which leaves open the signal by which setuid reaches every thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &earlier);
	atomic_store(&must_stop, 0);
	atomic_store(&is_listening, 0);
	atomic_store(&is_running, libc()->pthread_create(&helper, NULL, enter_helper, NULL) == 0);
	/* A server's worker changes its user or its root next, and could then make no socket. */
	if (atomic_load(&is_running)) {
		struct timespec patience = kernel_timespec(LONGEST_START_NS);

		raw_syscall(SYS_futex, &is_listening, FUTEX_WAIT_PRIVATE, 0, &patience);
	} else {
		duty_count = 0;
	}
	pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

static void wake(void)
{
	raw_syscall(SYS_futex, &must_stop, FUTEX_WAKE_PRIVATE, 1);
	if (atomic_load(&verdicts_hold)) /* otherwise it wakes by itself, a little later */
		link_wake();
}

bool helper_hasten(const struct duty *duty)
{
	if (!atomic_load(&is_running) || atomic_load(&must_stop))
		return false;
	atomic_store(&hastened, duty);
	wake();
	return true;
}

void helper_stop(void)
{
	if (!atomic_exchange(&is_running, false))
		return;
	atomic_store(&must_stop, 1);
	wake();
	pthread_join(helper, NULL);
	duty_count = 0;
}

void helper_go_without(void)
{
	try_system_calls(false);
	link_offer_now();
}

void helper_offer_rest(void)
{
	if (atomic_load(&verdicts_hold))
		link_offer_now();
}

void helper_expect_filter(void)
{
	atomic_store(&verdicts_hold, false);
	atomic_fetch_add(&filter_count, 1);
}

void helper_forget(void)
{
	atomic_store(&is_running, false);
	duty_count = 0;
	descriptors_after_fork();
	link_close();
}
