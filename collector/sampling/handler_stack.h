/*
 * Moves the host's signal handlers off our signal stack. A handler with SA_ONSTACK, on a thread
 * without an alternate stack, would normally run on the thread's own stack. Because we install a
 * signal stack, the kernel runs it on that small one instead, so we move it back. All of this is
 * safe in a handler.
 */
#ifndef COLLECTOR_SAMPLING_HANDLER_STACK_H
#define COLLECTOR_SAMPLING_HANDLER_STACK_H

#include "collector/sampling/thread.h"

/* Whether this action's handler may be given our signal stack, and may be moved off it. */
bool handler_stack_may_move(const struct sigaction *action);

/* The calling thread uses our signal stack instead of one that it would have installed itself. Its
 * handlers stay on that stack from now on. */
void handler_stack_adopt(void);

/* The top of the free part of the thread's own stack. NULL when the handler is better off where it
 * is: after an overflow, on a coroutine, or on any stack but ours. */
void *handler_stack_find_room(const ucontext_t *context);

/* Call on the new stack, with every signal blocked. The kernel's signal frame is still on the
 * alternate stack, so this disables that stack. Returning from the signal enables it again. */
void handler_stack_leave_alternate(const ucontext_t *context);

/* Call in a tick that found no alternate stack. Installs ours again if a moved handler has left by
 * longjmp. */
void handler_stack_recover(const struct thread *thread, ucontext_t *context);

#endif
