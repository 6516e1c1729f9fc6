/*
 * Which stack a handler of the host's runs on. One that asks for an alternate stack, on a thread
 * that has none, would run on the thread's own stack. With our signal stack installed the kernel
 * gives it that small one instead, so we move it back. All of this is safe in a handler.
 */
#ifndef COLLECTOR_SAMPLING_HANDLER_STACK_H
#define COLLECTOR_SAMPLING_HANDLER_STACK_H

#include "collector/sampling/thread.h"

/* Whether this action's handler may be given our signal stack, and may be moved off it. */
bool handler_stack_may_move(const struct sigaction *action);

/* The calling thread takes our signal stack for its own, in place of one that it would install
 * unprofiled. Its handlers stay there from now on. */
void handler_stack_adopt(void);

/* The top of the free part of the thread's own stack. NULL when the handler is better off where it
 * is: after an overflow, on a coroutine, or on any stack but ours. */
void *handler_stack_find_room(const ucontext_t *context);

/* With every signal blocked, on the new stack. The kernel's frame stays on the alternate stack, so
 * that is turned off until the return from the signal restores it. */
void handler_stack_leave_alternate(const ucontext_t *context);

/* In a tick that found no alternate stack. Gives the thread ours again, if a moved handler has left
 * by longjmp. */
void handler_stack_recover(const struct thread *thread, ucontext_t *context);

#endif
