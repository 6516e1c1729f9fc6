/* The part of the signal mask interposers that system_calls.c needs. */
#ifndef COLLECTOR_INTERPOSE_SIGNAL_MASKS_H
#define COLLECTOR_INTERPOSE_SIGNAL_MASKS_H

#include <stddef.h>
#include <stdint.h>

/* rt_sigprocmask, for a host that calls it through syscall(). Returns 0 or -errno. */
long signal_masks_change_raw(int how, const uint64_t *signals, uint64_t *earlier,
			     size_t mask_bytes);

#endif
