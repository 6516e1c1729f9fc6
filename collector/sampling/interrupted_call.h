/*
 * Keeps a tick from undoing the interruption of a system call by one of the host's signals.
 *
 * When a signal wakes a blocked call, the first handler to run decides whether the call is repeated
 * or fails with EINTR. A tick that falls due just then comes first, and ours asks for a repeat. The
 * call would then wait on, as if alarm() had never fired.
 */
#ifndef COLLECTOR_SAMPLING_INTERRUPTED_CALL_H
#define COLLECTOR_SAMPLING_INTERRUPTED_CALL_H

#include "collector/base/arch.h"

/* In a tick's handler, with the result of arch_may_repeat_call(). Makes the call fail with EINTR if
 * a signal is pending whose handler does not ask for a repeat, and the call would block, as far as
 * we can tell. Does nothing off the main thread, or under a seccomp filter. */
void interrupted_call_restore(ucontext_t *context, const struct call_registers *call);

#endif
