#include "shm/base/unlocked_map.h"
#include "shm/base/memory_limits.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define PRIVATE_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define ONE_PAGE 1 /* the kernel rounds lengths up */

static _Atomic bool avoids_munlock;

void unlocked_map_avoid_munlock(void)
{
	atomic_store(&avoids_munlock, true);
}

/* MADV_DONTNEED fails on locked memory. Asking the kernel also covers a host that called mlockall
 * before we were loaded. */
static bool is_locked(long address)
{
	return raw_syscall(SYS_madvise, address, ONE_PAGE, MADV_DONTNEED) == -EINVAL;
}

bool unlocked_map_is_needed(void)
{
	long page = raw_syscall(SYS_mmap, 0, ONE_PAGE, PROT_NONE, PRIVATE_FLAGS, -1, 0);

	if (raw_failed(page))
		return page == -EAGAIN;

	bool result = is_locked(page);
	raw_syscall(SYS_munmap, page, ONE_PAGE);
	return result;
}

long unlocked_map(uintptr_t hint, size_t size, int fd, uint64_t offset)
{
	int flags = fd < 0 ? PRIVATE_FLAGS : MAP_SHARED;
	size_t mapped = size;
	/* Map with PROT_NONE first: even under MCL_FUTURE, the kernel does not populate such
	 * pages. */
	long address = raw_syscall(SYS_mmap, hint, mapped, PROT_NONE, flags, fd, offset);
	long result = 0;

	/* Too large for RLIMIT_MEMLOCK. One page may fit, and can grow once it is unlocked. */
	if (address == -EAGAIN) {
		mapped = ONE_PAGE;
		address = raw_syscall(SYS_mmap, hint, mapped, PROT_NONE, flags, fd, offset);
	}
	if (raw_failed(address))
		return address == -EAGAIN ? -LIMIT_LOCKED_MEMORY : address;

	if (is_locked(address) &&
	    (atomic_load(&avoids_munlock) || raw_syscall(SYS_munlock, address, mapped) < 0))
		result = -LIMIT_LOCKED_MEMORY;
	if (result == 0 && mapped < size) {
		result = raw_syscall(SYS_mremap, address, mapped, size, MREMAP_MAYMOVE);
		if (!raw_failed(result)) {
			address = result;
			mapped = size;
		}
	}
	if (!raw_failed(result))
		result = raw_syscall(SYS_mprotect, address, size, PROT_READ | PROT_WRITE);
	if (result == 0)
		return address;
	raw_syscall(SYS_munmap, address, mapped);
	return result;
}
