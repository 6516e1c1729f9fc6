/*
 * The signal that wakes the helper thread. Its sockets send it, and so do other threads.
 *
 * A descriptor would not work: the host's threads can't reach the helper thread's private table.
 * And polling a signalfd along with the sockets would wake it for every signal in the process,
 * including each tick.
 *
 * A queued wake signal counts against the host's RLIMIT_SIGPENDING.
 */
#ifndef COLLECTOR_CONTROL_WAKE_SIGNAL_H
#define COLLECTOR_CONTROL_WAKE_SIGNAL_H

#include <stdbool.h>
#include <stdint.h>

/* The helper thread. Makes this socket send the signal whenever it becomes readable. */
void wake_signal_route(int fd);
/* The helper thread. Waits for one signal and dequeues it. Returns a positive number, or -errno. */
long wake_signal_wait(uint64_t wait_ns);
/* The helper thread. Dequeues all wake signals. */
void wake_signal_drain(void);
/* The helper thread, after a socket may have been called. Dequeues the SIGIO that a socket sends at
 * RLIMIT_SIGPENDING, if there is one. */
void wake_signal_drain_overflow(void);

/* Safe anywhere. */
void wake_signal_send(uint32_t helper_tid);
/* Safe in a handler of the host's. Waits until the helper thread has no wake signal queued, or
 * until `end_ns` on CLOCK_MONOTONIC. Returns true if some were queued and now none is. */
bool wake_signal_await_drain(uint32_t helper_tid, uint64_t end_ns);
/* Any thread. For a seccomp filter that forbids read(). From then on wake_signal_await_drain()
 * returns at once. */
void wake_signal_avoid_proc(void);

#endif
