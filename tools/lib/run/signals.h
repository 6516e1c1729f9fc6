/* Makes `ringprof run` behave like the command towards its parent: it forwards signals, stops when
 * the command stops, and ends as the command ended. */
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

/* Blocks every signal, so that signals_wait receives them. */
void signals_block_all(struct signal_relay *relay);
/* Restores the inherited mask and SIGCHLD action, before an exec. */
void signals_restore(const struct signal_relay *relay);
/* Leaves no signal blocked, ignored or pending, before an exec. */
void signals_reset(void);

/* Returns false on a timeout. */
bool signals_wait(siginfo_t *received, uint64_t timeout_ns);
/* Forwards the signal, unless the command has already received it or it was meant for us. */
void signals_relay(struct signal_relay *relay, const siginfo_t *received, pid_t command);
/* If job control has stopped the command, stops us too, so that the shell sees the job stop. */
void signals_follow_stop(struct signal_relay *relay, pid_t command);

/* If a signal killed the command, kills this process with it. Otherwise, or if that fails, returns
 * the status to exit with. */
int signals_exit_like(const siginfo_t *ending);

#endif
