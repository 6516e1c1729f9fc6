/*
 * Lets a read of the interpreter's memory fail. A signal can find Ruby's frames half built, and no
 * check from outside can tell.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_GUARD_H
#define COLLECTOR_BINDINGS_RUBY_GUARD_H

#include <stdbool.h>
#include <ucontext.h>

/* Ordinary thread, once. Goes in front of Ruby's handlers, which get every fault that isn't ours.
 */
int guard_install(void);

/* False when another handler has taken the place of ours, as Ruby's does while it compacts. */
bool guard_is_in_place(void);

/* Calls read(), which must only read and take no lock, with all other signals blocked. False when a
 * fault cut it short. `context` is that of the handler that we are in, or NULL. */
bool guard_run(void (*read)(void *), void *argument, const ucontext_t *context);

#endif
