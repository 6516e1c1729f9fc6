/* The part of the sigaction interposers that system_calls.c needs. */
#ifndef COLLECTOR_INTERPOSE_SIGNAL_ACTIONS_H
#define COLLECTOR_INTERPOSE_SIGNAL_ACTIONS_H

#include "collector/base/kernel.h"

/* Implements syscall(SYS_rt_sigaction). A child that is about to exec uses that to reset every
 * signal, including libc's own. Returns 0 or -errno. */
long signal_actions_swap_raw(int number, const struct kernel_action *action,
			     struct kernel_action *earlier, size_t mask_bytes);

#endif
