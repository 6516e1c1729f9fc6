/* Reads clocks, in nanoseconds. */
#ifndef SHM_BASE_CLOCK_H
#define SHM_BASE_CLOCK_H

#include "shm/base/raw_syscall.h"

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* 0 when the clock can't be read. */
static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	return clock_gettime(clock, &now) < 0 ? 0 : timespec_ns(now);
}

/* The same, for code that runs in a host. It avoids the vDSO and libc, because the host may have
 * made reading the time stamp counter fault, or may interpose clock_gettime. */
static inline uint64_t clock_ns_by_syscall(clockid_t clock)
{
	struct timespec now = {0, 0};

	raw_syscall(SYS_clock_gettime, clock, &now);
	return timespec_ns(now);
}

#endif
