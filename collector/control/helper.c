#include "collector/control/helper.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/sampling/handler.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/prctl.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define CLOSE_AFTER_UNSHARING 2

#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)
/* A look costs about a microsecond a thread; this keeps it near a thousandth of a core. */
#define PAUSE_PER_THREAD_NS NS_PER_MS

static pthread_t helper;
static _Atomic bool is_running;
static _Atomic int must_stop;

/* With descriptors of our own, a host that closes and reuses numbers never meets ours. */
static bool leave_hosts_descriptors(void)
{
	return raw_syscall(SYS_close_range, 0, ~0U, CLOSE_AFTER_UNSHARING) == 0;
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

static void *run_helper(void *unused)
{
	raw_syscall(SYS_prctl, PR_SET_NAME, "ringprof");
	if (lock_run(hears_of_first_threads_end, NULL) && kernel_allows(leave_hosts_descriptors))
		leave_hosts_descriptors(); /* that may have been only a trial */

	/* A process whose first thread has ended lasts until its last one does: that must not be
	 * us. */
	while (!atomic_load(&must_stop) && !first_thread_has_ended()) {
		uint64_t pause_ns =
			SHORTEST_PAUSE_NS + lock_run(look_around, NULL) * PAUSE_PER_THREAD_NS;
		struct timespec pause = kernel_timespec(pause_ns);

		raw_syscall(SYS_futex, &must_stop, FUTEX_WAIT_PRIVATE, 0, &pause);
	}
	return unused;
}

void helper_start(void)
{
	sigset_t all;
	sigset_t earlier;

	/* Through libc, which leaves open the signal by which setuid reaches every thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &earlier);
	atomic_store(&must_stop, 0);
	atomic_store(&is_running, libc()->pthread_create(&helper, NULL, run_helper, NULL) == 0);
	pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

void helper_stop(void)
{
	if (!atomic_exchange(&is_running, false))
		return;
	atomic_store(&must_stop, 1);
	raw_syscall(SYS_futex, &must_stop, FUTEX_WAKE_PRIVATE, 1);
	pthread_join(helper, NULL);
}

void helper_forget(void)
{
	atomic_store(&is_running, false);
}
