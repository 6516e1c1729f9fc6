/*
 * Catches the faults that reading the interpreter's memory may cause. A signal can arrive while
 * Ruby's frames are half built, and no check from outside can detect that.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_GUARD_H
#define COLLECTOR_BINDINGS_RUBY_GUARD_H

#include <stdbool.h>
#include <ucontext.h>

/* Ordinary thread, once. Installs our handler for SIGSEGV and SIGBUS. It passes every fault that
 * isn't ours on to Ruby's. */
int guard_install(void);

/* False when another handler has replaced ours, as Ruby's does during compaction. */
bool guard_is_in_place(void);

/* Calls read() with every signal blocked but SIGSEGV and SIGBUS. read() must only read, and take no
 * lock. Returns false if it faulted. `context` is that of the signal handler that we are in, or
 * NULL. */
bool guard_run(void (*read)(void *), void *argument, const ucontext_t *context);

#endif
