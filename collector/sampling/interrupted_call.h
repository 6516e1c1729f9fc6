/*
 * Keeps a tick from undoing the interruption of a system call by one of the host's signals.
 *
 * When a signal wakes a blocked call, the first handler to run decides whether the call is repeated
 * or fails with EINTR. A tick that falls due just then comes first, and ours asks for a repeat. The
 * call would then keep waiting, as if alarm() had never fired.
 */
#ifndef COLLECTOR_SAMPLING_INTERRUPTED_CALL_H
#define COLLECTOR_SAMPLING_INTERRUPTED_CALL_H

#include "collector/base/arch.h"

/* Whether the call would block, a handled signal is pending, and no handler has SA_RESTART. */
bool interrupted_call_should_fail(const ucontext_t *context, const struct call_registers *call);
/* In a tick's handler, with the result of arch_may_repeat_call(). Makes the call fail with EINTR if
 * it should. Does nothing in a host with several threads, or under a seccomp filter. */
void interrupted_call_restore(ucontext_t *context, const struct call_registers *call);
/* Safe anywhere. No call is restored from now on. For a host that may install a seccomp filter, or
 * that sets a handler which may ask for a repeat and then remove itself. */
void interrupted_call_give_up(void);

#endif
