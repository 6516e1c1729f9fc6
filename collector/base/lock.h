/*
 * The collector's main lock, which protects its list of threads and its state. Taking a sample
 * never takes it.
 *
 * Its holder has every signal blocked, so no handler of the host can re-enter or longjmp out. The
 * holder runs on a stack of ours, so the caller's stack may be tiny. It must not allocate or enter
 * the dynamic loader: their locks may be held by a thread that waits for ours.
 */
#ifndef COLLECTOR_BASE_LOCK_H
#define COLLECTOR_BASE_LOCK_H

#include <stdint.h>

/* Returns what function(argument) returned. */
int lock_run(int (*function)(void *argument), void *argument);
/* Lets a waiting thread have the lock. Call it between the parts of a long job, which would
 * otherwise take the lock again before the waiter has woken. */
void lock_yield(void);
/* The futex on which its waiters sleep. */
uintptr_t lock_address(void);
/* In a forked child, where the holder may not exist. */
void lock_reset(void);

/* The same kind of lock, for another purpose; 0 is unlocked. The caller blocks every signal. */
void lock_take(_Atomic int *lock);
void lock_release(_Atomic int *lock);

#endif
