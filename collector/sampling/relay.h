/*
 * Stands between the kernel and two kinds of the host's signal actions. The host still sees its
 * own.
 *
 * A handler that asks for an alternate stack is moved off ours: see handler_stack.h.
 *
 * A ring that someone has truncated gives SIGBUS. The relay puts private memory in its place, and
 * passes every other SIGBUS on.
 *
 * SIGPROF is not for these functions: see handler.h.
 */
#ifndef COLLECTOR_SAMPLING_RELAY_H
#define COLLECTOR_SAMPLING_RELAY_H

#include "collector/base/kernel.h"

#include <signal.h>
#include <stdbool.h>

/* Ordinary thread, before the first sample. Takes up the actions that are already in place; those
 * for alternate stacks only if the host's later calls will come through relay_sigaction(). */
void relay_begin(bool is_interposed);
/* Puts the host's own actions back, for good. */
void relay_end(void);

/* Safe anywhere. As sigaction(). */
int relay_sigaction(int number, const struct sigaction *action, struct sigaction *earlier);
/* Safe anywhere. As the system call; returns 0 or -errno. */
long relay_raw_sigaction(int number, const struct kernel_action *action,
			 struct kernel_action *earlier, size_t mask_bytes);
/* Safe anywhere. Sets a handler by `set`, which is libc's signal() or one of its kin. */
sighandler_t relay_signal(sighandler_t (*set)(int, sighandler_t), int number, sighandler_t handler);

#endif
