/*
 * The signal handler. Once installed it stays, so that a late tick can never meet the default
 * action. The host keeps an action of its own for the signal, which gets whatever isn't our
 * timers'.
 */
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
/* Whether the host has got past interpose/ and put an action in place of ours. */
bool handler_was_displaced(void);
/* Whether the default action has taken its place. */
bool handler_was_reset(void);

#endif
