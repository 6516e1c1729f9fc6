#ifndef COLLECTOR_INTERPOSE_SIGNAL_ACTIONS_H
#define COLLECTOR_INTERPOSE_SIGNAL_ACTIONS_H

#include "collector/base/kernel.h"

/* Stands in for syscall(SYS_rt_sigaction), by which a child that is about to exec resets every
 * signal, libc's own included. Returns 0 or -errno. */
long signal_actions_swap_raw(int number, const struct kernel_action *action,
			     struct kernel_action *earlier, size_t mask_bytes);

#endif
