#include "collector/control/housekeeping.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/control/helper.h"
#include "collector/control/link.h"
#include "collector/control/process_limit.h"
#include "collector/sampling/handler.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/self.h"
#include "collector/sampling/stack.h"
#include "collector/unwind/modules.h"
#include "collector/wall/backoff.h"

#include <errno.h>
#include <fcntl.h>

#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)
/* The pause when new threads register anyway, through our pthread_create or a binding. It is longer
 * because hundreds of hosts may share a machine. */
#define RELAXED_PAUSE_NS (250 * NS_PER_MS)
/* Under a binding, one scan a second is enough once the number of threads has stayed the same for
 * this many scans. */
#define SCANS_UNTIL_STABLE 20
/* A scan costs about a microsecond a thread; this keeps it near a thousandth of a core. */
#define PAUSE_PER_THREAD_NS NS_PER_MS

static bool is_only_for_sidecar;
static struct {
	int threads;
	unsigned scans;
} unchanged;

/* After the first thread ends, /proc still lists it as a zombie, but its `exe` link is gone. */
static bool proc_shows_first_thread_ended(void)
{
	char letter;

	return raw_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &letter, 1) == -ENOENT &&
	       raw_syscall(SYS_faccessat, AT_FDCWD, "/proc/self", F_OK) == 0;
}

/* When to report that the host has replaced our handler, or 0. */
static uint64_t displacement_due_ns;

static void report_displacement(void)
{
	if (!displacement_due_ns || kernel_clock_ns(CLOCK_MONOTONIC) < displacement_due_ns)
		return;
	displacement_due_ns = 0;
	if (recording_is_open())
		writer_count(&recording.writer, COUNTER_HANDLER_DISPLACED, 1);
}

/* Runs under the lock. Returns the number of threads, or 0 when not sampling. */
static int scan_threads(void *unused)
{
	(void)unused;
	/* Setting the same state again refreshes the CPU time in the ring. A sidecar can't read our
	 * CPU clock, and there may be no samples to refresh it. */
	if (recording_is_open() && recording_state() == SEGMENT_RUNNING)
		recording_set_state(SEGMENT_RUNNING);
	report_displacement();
	if (!registry_is_sampling())
		return 0;
	if (handler_was_displaced()) {
		/* Our ticks would reach a handler that doesn't expect them. */
		registry_stop_sampling();
		/* A child that has reset every signal action is probably about to exec, so delay
		 * the report. */
		displacement_due_ns = kernel_clock_ns(CLOCK_MONOTONIC) +
				      (handler_was_reset() ? NS_PER_SECOND : 0);
		report_displacement();
		return 0;
	}
	own_time_refresh();

	/* Only a thread that runs can start another. */
	static uint64_t discovered_ns;
	uint64_t still_since_ns = backoff_still_since_ns();
	if (still_since_ns && discovered_ns > still_since_ns)
		return (int)registry_count();
	discovered_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	return (int)registry_discover();
}

static uint64_t run_housekeeping(void)
{
	bool threads_register_themselves =
		startup_modules_interposed() || atomic_load(&stack_interpreter);
	uint64_t least_ns = threads_register_themselves ? RELAXED_PAUSE_NS : SHORTEST_PAUSE_NS;

	/* A process whose first thread has ended lives until its last thread ends. The helper
	 * thread must not keep it alive. */
	if (proc_shows_first_thread_ended() && !self_awaits_last_thread()) {
		helper_retire(NULL);
		return 0;
	}
	link_listen();
	link_refresh();
	if (is_only_for_sidecar && link_hand_over(true))
		helper_retire(NULL);
	if (process_limit_is_reported())
		helper_retire(PROCESS_LIMIT_REASON);

	int threads = lock_run(scan_threads, NULL);
	unchanged.scans = threads == unchanged.threads ? unchanged.scans + 1 : 0;
	unchanged.threads = threads;
	/* Whole seconds, so that the wake-up is shared with the other jobs. */
	if ((backoff_is_on() && threads_register_themselves) ||
	    (unchanged.scans > SCANS_UNTIL_STABLE && atomic_load(&stack_interpreter) &&
	     !link_has_sidecar()))
		return helper_job_until_next_second() +
		       threads * PAUSE_PER_THREAD_NS / NS_PER_SECOND * NS_PER_SECOND;
	return least_ns + threads * PAUSE_PER_THREAD_NS;
}

const struct helper_job *housekeeping_job(bool serves_only_sidecar)
{
	static const struct helper_job job = {.run = run_housekeeping};

	is_only_for_sidecar = serves_only_sidecar;
	unchanged.scans = 0;
	return &job;
}
