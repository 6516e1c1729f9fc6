/*
 * Keeps our signal from overflowing an alternate stack of the host's. Such a stack is often sized
 * for one signal frame. Once a small one is seen, the host's handlers that run on it block our
 * signal, though the host is not shown that.
 */
#ifndef COLLECTOR_INTERPOSE_SIGNAL_STACKS_H
#define COLLECTOR_INTERPOSE_SIGNAL_STACKS_H

#include <signal.h>

/* As sigaction(), for any signal but ours. */
int signal_stacks_set_action(int number, const struct sigaction *action, struct sigaction *earlier);

#endif
