/*
 * mlockall(MCL_CURRENT) fails when the whole address space exceeds RLIMIT_MEMLOCK, and otherwise
 * makes all of it resident. Our share must count for neither, so the host's mappings are locked one
 * by one. MCL_FUTURE needs nothing here: see unlocked_map.h.
 */
#include "collector/limits/memory_lock.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/base/seccomp_filter.h"
#include "collector/limits/host_ranges.h"
#include "shm/base/unlocked_map.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

#ifndef MCL_ONFAULT
#define MCL_ONFAULT 4
#endif
#ifndef MLOCK_ONFAULT
#define MLOCK_ONFAULT 1
#endif

static _Atomic bool saw_filter;
static _Atomic bool filter_forbids;

void memory_lock_before_filter(const struct sock_fprog *filter)
{
	static const long calls[] = {SYS_mlock, SYS_mlock2, SYS_munlock, SYS_munlockall, SYS_read};

	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
		if (!seccomp_filter_allows(filter, calls[i]))
			atomic_store(&filter_forbids, true);
	atomic_store(&saw_filter, true);
}

static bool try_calls(void)
{
	/* Kernels before 4.4 and valgrind lack this one. It only must not kill. */
	raw_syscall(SYS_mlock2, 0, 0, 0);
	return raw_syscall(SYS_mlock, 0, 0) == 0 && raw_syscall(SYS_munlock, 0, 0) == 0;
}

/* Probing needs a fork, which a filter that the host has installed may forbid. So use what we read
 * from that filter, if there is one. */
static bool may_make_calls(void)
{
	return atomic_load(&saw_filter) ? !atomic_load(&filter_forbids) : kernel_allows(try_calls);
}

static void add_size(void *total, uintptr_t start, size_t size)
{
	(void)start;
	*(uint64_t *)total += size;
}

static void unlock_range(void *unused, uintptr_t start, size_t size)
{
	(void)unused;
	raw_syscall(SYS_munlock, start, size);
}

/* Errors are ignored, since mlockall also skips what it can't make resident, such as guard
 * pages. */
static void lock_range(void *flags, uintptr_t start, size_t size)
{
	if (*(int *)flags & MCL_ONFAULT)
		raw_syscall(SYS_mlock2, start, size, MLOCK_ONFAULT);
	else
		raw_syscall(SYS_mlock, start, size);
}

static bool is_within_limit(uint64_t bytes)
{
	struct rlimit limit = {0};

	raw_syscall(SYS_prlimit64, 0, RLIMIT_MEMLOCK, 0, &limit);
	return bytes <= limit.rlim_cur;
}

/* The fallback. It makes our memory resident, and may fail because of our memory. */
static long lock_all_then_unlock_ours(int flags)
{
	long result = raw_syscall(SYS_mlockall, flags);

	if (result == 0)
		host_ranges_list_ours(unlock_range, NULL);
	return result;
}

static long lock_hosts_memory(int flags)
{
	uint64_t host_bytes = 0;

	host_ranges_list(add_size, &host_bytes);
	if (host_bytes == 0)
		return lock_all_then_unlock_ours(flags);

	/* With MCL_ONFAULT, the kernel checks the flags and the host's rights, but makes nothing
	 * resident yet. */
	long result = raw_syscall(SYS_mlockall, flags | MCL_ONFAULT);
	if (result == -EINVAL) /* also before Linux 4.4 */
		return lock_all_then_unlock_ours(flags);
	if (result < 0 && !(result == -ENOMEM && is_within_limit(host_bytes)))
		return result;

	if (flags & MCL_FUTURE)
		raw_syscall(SYS_mlockall, flags & ~MCL_CURRENT);
	else if (result < 0 && unlocked_map_is_needed()) /* this call ends an earlier MCL_FUTURE */
		raw_syscall(SYS_munlockall);
	host_ranges_list_ours(unlock_range, NULL);
	host_ranges_list(lock_range, &flags);
	return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is a reserved name */
INTERPOSER int mlockall(int flags)
{
	int saved_errno = errno;
	/* Sanitizers replace mlockall with a function that does nothing, because their shadow
	 * memory is huge. */
	bool is_ours_to_do = flags & MCL_CURRENT && process_is_ours() &&
			     libc()->mlockall_is_libcs && may_make_calls();

	errno = saved_errno;
	if (!is_ours_to_do)
		return libc()->mlockall(flags);

	long result = lock_hosts_memory(flags);
	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : 0;
}
