/* Standing in for the command: its signals, its stops and its way of ending. */
#ifndef TOOLS_LIB_RUN_SIGNALS_H
#define TOOLS_LIB_RUN_SIGNALS_H

#include "tools/lib/run/group_listener.h"

#include <stdint.h>

#define SIGNALS_FOREVER UINT64_MAX

struct signal_relay {
	sigset_t inherited_mask;
	struct sigaction inherited_sigchld;
	struct group_listener listener;
	bool stop_requested;
};

/* Blocks every signal, for signals_wait to take. */
void signals_take_over(struct signal_relay *relay);
/* Puts back what we inherited, ahead of an exec. */
void signals_restore(const struct signal_relay *relay);
/* Nothing blocked, ignored or pending, ahead of an exec. */
void signals_reset(void);

/* False when the time has passed. */
bool signals_wait(siginfo_t *received, uint64_t timeout_ns);
/* Sends the signal on, unless the command has had it already or it was meant for us. */
void signals_relay(struct signal_relay *relay, const siginfo_t *received, pid_t command);
/* If job control has stopped the command, stops us too, for the shell to see. */
void signals_follow_stop(struct signal_relay *relay, pid_t command);

/* Dies of the signal that ended the command, where it can. Else returns the exit status. */
int signals_end_like(const siginfo_t *ending);

#endif
