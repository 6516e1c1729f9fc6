/* The SIGPROF handler. It is never removed, so that a late tick can't meet the default action and
 * kill the host. The host's own action for SIGPROF is kept here, and gets every signal that is not
 * from our timers. */
#ifndef COLLECTOR_SAMPLING_HANDLER_H
#define COLLECTOR_SAMPLING_HANDLER_H

#include <signal.h>
#include <stdbool.h>

/* Under the lock. Whatever action was in place becomes the host's. */
int handler_install(void);
/* Under the lock. As sigaction() for the host's action; either pointer may be NULL. */
int handler_swap_host_action(const struct sigaction *action, struct sigaction *earlier);

/* Safe anywhere. */
bool handler_was_installed(void);
bool handler_host_uses_signal(void);
/* Whether the host has bypassed our interposers and replaced our handler. */
bool handler_was_displaced(void);
/* Whether it was replaced by the default action. */
bool handler_was_reset(void);

#endif
