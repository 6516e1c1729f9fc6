#include "collector/control/process_limit.h"
#include "collector/base/kernel.h"
#include "collector/base/process.h"
#include "collector/control/helper.h"
#include "collector/sampling/recording.h"
#include "shm/base/lines.h"
#include "shm/session/process_limit_marker.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Every helper thread checks for the marker within this time: see housekeeping.c. */
#define OTHER_HELPERS_EXIT_NS (1250 * NS_PER_MS)
#define RETRY_PAUSE_NS (10 * NS_PER_MS)

static const char *_Atomic folder;
static uint64_t pid_namespace;

void process_limit_watch(const char *ring_folder)
{
	pid_namespace = recording.writer.header->identity.pid_namespace;
	folder = ring_folder;
}

bool process_limit_is_reported(void)
{
	return process_limit_marker_age_ns(folder, pid_namespace) != UINT64_MAX;
}

/* Runs in a disposable child. The kernel does not report how many processes a user has, so lower
 * the limit by a quarter and test whether one more process fits. */
static bool has_room_to_spare(void)
{
	struct rlimit limit = {0};

	raw_syscall(SYS_prlimit64, 0, RLIMIT_NPROC, 0, &limit);
	limit.rlim_cur -= limit.rlim_cur / 4;
	raw_syscall(SYS_prlimit64, 0, RLIMIT_NPROC, &limit, 0);

	long child = raw_syscall(SYS_clone, 0);
	if (child == 0)
		raw_syscall(SYS_exit_group, 0);
	return child > 0 && raw_syscall(SYS_wait4, child, 0, __WCLONE) == child;
}

/* "0.20 0.18 0.12 RUNNING/ALL LAST_PID" */
static void take_task_count(char *line, void *count)
{
	const char *slash = strchr(line, '/');

	*(uint64_t *)count = slash ? lines_number(slash + 1, 10) : 0;
}

/* The number of threads on the whole machine; 0 when unknown. */
static uint64_t count_tasks(void)
{
	uint64_t count = 0;
	char line[64];

	lines_read("/proc/loadavg", line, sizeof line, take_task_count, &count);
	return count;
}

bool process_limit_is_near(void)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	if (process_limit_is_reported())
		return true;
	/* The limit does not apply to root, and can't be near if the whole machine has fewer than
	 * half as many threads. */
	raw_syscall(SYS_prlimit64, 0, RLIMIT_NPROC, 0, &limit);
	if (limit.rlim_cur == RLIM_INFINITY || raw_syscall(SYS_geteuid) == 0 ||
	    count_tasks() < limit.rlim_cur / 2 || kernel_try_in_child(has_room_to_spare))
		return false;
	process_limit_marker_create(folder, pid_namespace);
	return true;
}

bool process_limit_may_be_ours(void)
{
	return folder && process_is_ours() && recording_is_open();
}

bool process_limit_make_room(void)
{
	int saved_errno = errno;
	uint64_t age_ns = process_limit_marker_age_ns(folder, pid_namespace);

	/* The caller retries until the marker is old. So use the age of a marker that we can read
	 * back, or the retries would never end. */
	if (age_ns == UINT64_MAX && process_limit_marker_create(folder, pid_namespace))
		age_ns = process_limit_marker_age_ns(folder, pid_namespace);

	bool has_made_room = helper_retire(PROCESS_LIMIT_REASON);
	if (!has_made_room && age_ns < OTHER_HELPERS_EXIT_NS)
		kernel_sleep_ns(RETRY_PAUSE_NS);
	errno = saved_errno;
	return has_made_room || age_ns < OTHER_HELPERS_EXIT_NS;
}
