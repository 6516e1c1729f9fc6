/*
 * The relay is a signal handler of ours that wraps two kinds of the host's signal actions. The host
 * still sees its own actions.
 *
 * A handler that asks for an alternate stack is moved off ours: see handler_stack.h.
 *
 * Touching a ring that someone has truncated raises SIGBUS. The relay maps private memory over the
 * ring, and passes every other SIGBUS to the host.
 *
 * Don't use these functions for SIGPROF: see handler.h.
 */
#ifndef COLLECTOR_SAMPLING_RELAY_H
#define COLLECTOR_SAMPLING_RELAY_H

#include "collector/base/kernel.h"

#include <signal.h>
#include <stdbool.h>

/* Ordinary thread, before the first sample. Wraps the existing actions. Those for alternate stacks
 * are wrapped only if `is_interposed`: the host's later calls must come through
 * relay_sigaction(). */
void relay_begin(bool is_interposed);
/* Restores the host's own actions permanently. */
void relay_end(void);

/* Safe anywhere. As sigaction(). */
int relay_sigaction(int number, const struct sigaction *action, struct sigaction *earlier);
/* Safe anywhere. As the system call; returns 0 or -errno. */
long relay_raw_sigaction(int number, const struct kernel_action *action,
			 struct kernel_action *earlier, size_t mask_bytes);
/* Safe anywhere. Sets a handler by calling `set`, which is libc's signal() or a variant of it. */
sighandler_t relay_signal(sighandler_t (*set)(int, sighandler_t), int number, sighandler_t handler);

#endif
