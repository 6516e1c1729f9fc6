/*
 * The collector's one lock, over its threads and its state. Handlers never take it.
 *
 * Its holder has every signal blocked, so no handler of the host can re-enter or jump out, and
 * runs on a stack of ours, so the caller's may be tiny. It must not allocate or enter the dynamic
 * loader: their locks may be held by a thread that waits for ours.
 */
#ifndef COLLECTOR_BASE_LOCK_H
#define COLLECTOR_BASE_LOCK_H

#include <stdint.h>

/* Returns what function(argument) returned. */
int lock_run(int (*function)(void *argument), void *argument);
/* Between the parts of a long job, which would otherwise take the lock again before a thread that
 * waits for it has woken. */
void lock_yield(void);
/* The futex on which its waiters sleep. */
uintptr_t lock_address(void);
/* In a forked child, where the holder may not exist. */
void lock_reset(void);

/* The same kind of lock, for another purpose; 0 is unlocked. The caller blocks every signal. */
void lock_take(_Atomic int *lock);
void lock_release(_Atomic int *lock);

#endif
