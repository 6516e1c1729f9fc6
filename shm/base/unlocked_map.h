/*
 * An mmap that is exempt from the host's mlockall(MCL_FUTURE), which would make our mappings
 * resident and count them against RLIMIT_MEMLOCK. Async-signal-safe, and leaves errno alone.
 */
#ifndef SHM_BASE_UNLOCKED_MAP_H
#define SHM_BASE_UNLOCKED_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Maps readable and writable memory: private and zeroed if `fd` is -1, and otherwise shared. `hint`
 * may be 0, and the kernel may ignore it. Returns the address, -errno, or -LIMIT_LOCKED_MEMORY. */
long unlocked_map(uintptr_t hint, size_t size, int fd, uint64_t offset);
/* Whether MCL_FUTURE is in force. */
bool unlocked_map_is_needed(void);
/* Call when a seccomp filter forbids munlock(). From then on, unlocked_map() fails while MCL_FUTURE
 * is in force. */
void unlocked_map_avoid_munlock(void);

#endif
