/*
 * Tracks the host's guarded handlers: those that a tick must not interrupt, and that block only
 * SIGPROF. They are the host's own SIGPROF handler, and handlers on an alternate stack that block
 * SIGPROF.
 *
 * Such a handler may switch to another stack, and a tick would then overwrite its frame. A
 * handler's mask can't block the reserved signals, so a thread that can enter a guarded handler
 * must get its ticks by SIGPROF. All of this is safe anywhere.
 */
#ifndef COLLECTOR_SAMPLING_GUARDED_HANDLERS_H
#define COLLECTOR_SAMPLING_GUARDED_HANDLERS_H

#include "collector/base/kernel.h"

/* Returns whether the signal is newly guarded. Once guarded, it always stays so. */
bool guarded_handlers_add(int number, const struct kernel_action *action);
/* Adds the actions that were set without passing through our interposers. */
void guarded_handlers_find(void);
/* Whether a thread with this signal mask can enter a guarded handler. */
bool guarded_handlers_can_run(uint64_t mask);

#endif
