#include "shm/base/task_clock.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define ONE_PAGE 1 /* the kernel rounds lengths up */
/* Among the flags that follow read_format. Headers before Linux 5.13 have no name for it. */
#define REMOVE_ON_EXEC (UINT64_C(1) << 36)

/* There a kernel thread sends the signal later, when the thread may have entered a system call. */
static bool kernel_is_real_time(void)
{
	struct utsname names = {0};

	raw_syscall(SYS_uname, &names);
	return strstr(names.version, "PREEMPT_RT") != NULL;
}

static long open_event(const struct task_clock_plan *plan)
{
	union {
		struct perf_event_attr attributes;
		uint64_t words[sizeof(struct perf_event_attr) / sizeof(uint64_t)];
	} event = {{
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof event.attributes,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		/* The kernel refuses a frequency above its limit. A period it would accept, and
		 * then throttle the event. */
		.sample_freq = plan->rate_hz,
		.freq = 1,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	}};

	/* Unmapping the page is not enough: another process may hold the old address space. */
	event.words[offsetof(struct perf_event_attr, read_format) / sizeof(uint64_t) + 1] |=
		REMOVE_ON_EXEC;
	return raw_syscall(SYS_perf_event_open, &event, plan->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static long start_signals(long fd, const struct task_clock_plan *plan)
{
	struct f_owner_ex owner = {F_OWNER_TID, (pid_t)plan->tid};
	long result = raw_syscall(SYS_fcntl, fd, F_SETOWN_EX, &owner);

	if (result == 0)
		result = raw_syscall(SYS_fcntl, fd, F_SETSIG, plan->signal);
	if (result == 0)
		result = raw_syscall(SYS_fcntl, fd, F_SETFL, O_ASYNC);
	if (result < 0)
		return result;
	return plan->budget ? raw_syscall(SYS_ioctl, fd, PERF_EVENT_IOC_REFRESH, plan->budget)
			    : raw_syscall(SYS_ioctl, fd, PERF_EVENT_IOC_ENABLE, 0);
}

int task_clock_start(const struct task_clock_plan *plan, void **page)
{
	long fd = kernel_is_real_time() ? -TASK_CLOCK_REAL_TIME_KERNEL : open_event(plan);

	if (fd < 0)
		return (int)fd;

	long address = raw_syscall(SYS_mmap, 0, ONE_PAGE, PROT_READ, MAP_SHARED, fd, 0);
	long result = raw_failed(address) ? -TASK_CLOCK_NO_PAGE : start_signals(fd, plan);

	if (result == 0)
		*page = (void *)address;
	else if (!raw_failed(address))
		task_clock_stop((void *)address);
	raw_syscall(SYS_close, fd);
	return (int)result;
}

void task_clock_stop(void *page)
{
	raw_syscall(SYS_munmap, page, ONE_PAGE);
}

const char *task_clock_error_text(int error)
{
	switch (-error) {
	case EACCES:
	case EPERM:
		return "perf events are not allowed here: the sysctl kernel.perf_event_paranoid "
		       "must be 2 or less, and no seccomp filter may refuse perf_event_open";
	case ENOSYS:
	case ENOENT:
	case ENODEV:
	case EOPNOTSUPP:
		return "this kernel or sandbox has no perf events";
	case EINVAL:
	case E2BIG:
		return "perf events need Linux 5.13, and a rate within the sysctl "
		       "kernel.perf_event_max_sample_rate";
	case TASK_CLOCK_NO_PAGE:
		return "each thread's perf event takes a page of locked memory, and there is no "
		       "more: raise ulimit -l";
	case TASK_CLOCK_REAL_TIME_KERNEL:
		return "on a real-time kernel, a perf event could interrupt the program's system "
		       "calls";
	default:
		return "no perf event could be opened, for lack of memory, descriptors or threads";
	}
}

uint64_t task_clock_kernel_tick_ns(void)
{
	struct timespec tick = {0};

	raw_syscall(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &tick);
	/* A sandbox may report a resolution that no kernel's tick has. */
	return timespec_ns(tick) >= NS_PER_MS ? timespec_ns(tick) : TASK_CLOCK_USUAL_TICK_NS;
}
