#include "collector/sampling/timer_quota.h"
#include "collector/base/kernel.h"
#include "shm/base/lines.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

/* We hold at most half of the limit, and leave its last quarter alone. */
#define SHARE_DIVISOR 2
#define SPARE_DIVISOR 4
/* Reading the user's count of pending signals needs a descriptor, and doubles the cost of starting
 * a thread. So it is read again only after our timers have grown by the limit divided by this. */
#define READING_DIVISOR 64
#define SHORTAGE_LASTS_NS (100 * NS_PER_MS)

static uint64_t limit_at_reading;
static uint64_t held_at_next_reading;
static uint64_t short_until_ns; /* 0 when there is no shortage */
static _Atomic bool avoids_proc;

void timer_quota_avoid_proc(void)
{
	atomic_store(&avoids_proc, true);
}

void timer_quota_note_shortage(void)
{
	short_until_ns = kernel_clock_ns(CLOCK_MONOTONIC) + SHORTAGE_LASTS_NS;
	held_at_next_reading = 0;
}

/* "SigQ: count/limit" */
static void take_count(char *line, void *count)
{
	if (strncmp(line, "SigQ:", strlen("SigQ:")) == 0)
		*(uint64_t *)count = lines_number(lines_next_field(line), 10);
}

static uint64_t count_of_user(void)
{
	uint64_t count = 0;
	char line[64];

	if (!atomic_load(&avoids_proc))
		lines_read("/proc/self/status", line, sizeof line, take_count, &count);
	return count;
}

bool timer_quota_allows(uint32_t held)
{
	struct rlimit limits = {RLIM_INFINITY, RLIM_INFINITY};

	raw_syscall(SYS_prlimit64, 0, RLIMIT_SIGPENDING, 0, &limits);
	uint64_t limit = limits.rlim_cur;
	if (limit == RLIM_INFINITY)
		return true;
	if (held >= limit / SHARE_DIVISOR ||
	    (short_until_ns && kernel_clock_ns(CLOCK_MONOTONIC) < short_until_ns))
		return false;
	if (limit == limit_at_reading && held < held_at_next_reading)
		return true;

	if (count_of_user() >= limit - limit / SPARE_DIVISOR) {
		timer_quota_note_shortage();
		return false;
	}
	short_until_ns = 0;
	limit_at_reading = limit;
	held_at_next_reading = held + limit / READING_DIVISOR;
	return true;
}
