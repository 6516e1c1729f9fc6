/*
 * The host's handlers that no tick may enter, and that only SIGPROF is kept out of: its handler for
 * SIGPROF, and those on an alternate stack that block SIGPROF. Such a handler may switch to another
 * stack, and a tick would then be written over its frame. So a thread that can take one of their
 * signals gets no reserved signal. Safe anywhere.
 */
#ifndef COLLECTOR_SAMPLING_GUARDED_HANDLERS_H
#define COLLECTOR_SAMPLING_GUARDED_HANDLERS_H

#include "collector/base/kernel.h"

/* Returns whether the signal is newly guarded. It stays so for good. */
bool guarded_handlers_add(int number, const struct kernel_action *action);
/* Adds the actions that were set without our hearing of it. */
void guarded_handlers_find(void);
/* Whether a thread with this mask can enter one. */
bool guarded_handlers_can_run(uint64_t mask);

#endif
