/*
 * mmap that escapes the host's mlockall(MCL_FUTURE), under which a mapping of ours would be made
 * resident and count against RLIMIT_MEMLOCK. Async-signal-safe, and leaves errno alone.
 */
#ifndef SHM_BASE_UNLOCKED_MAP_H
#define SHM_BASE_UNLOCKED_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Readable and writable: private zeros if `fd` is -1, and otherwise shared. `hint` may be 0, and
 * the kernel may ignore it. Returns the address, -errno, or -LIMIT_LOCKED_MEMORY. */
long unlocked_map(uintptr_t hint, size_t size, int fd, uint64_t offset);
/* Whether MCL_FUTURE is in force. */
bool unlocked_map_is_needed(void);
/* For a seccomp filter that forbids munlock(). Under MCL_FUTURE, nothing is mapped from then on. */
void unlocked_map_avoid_munlock(void);

#endif
