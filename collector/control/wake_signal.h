/*
 * The one signal that the helper thread waits for, which its sockets and other threads both send
 * it. The host's threads could reach no descriptor of its own table. And with a signalfd among the
 * polled sockets, every signal of the process would wake it, each tick included.
 *
 * Until the thread takes one, it counts against the host's RLIMIT_SIGPENDING.
 */
#ifndef COLLECTOR_CONTROL_WAKE_SIGNAL_H
#define COLLECTOR_CONTROL_WAKE_SIGNAL_H

#include <stdbool.h>
#include <stdint.h>

/* The helper thread. Has this socket send it whenever there is something to read. */
void wake_signal_route(int fd);
/* The helper thread. Takes one. Returns a positive number, or -errno. */
long wake_signal_wait(uint64_t wait_ns);
/* The helper thread. Takes all that are queued. */
void wake_signal_drain(void);
/* The helper thread, after a socket may have had a call. Takes what it sent instead, if any. */
void wake_signal_drain_overflow(void);

/* Safe anywhere. */
void wake_signal_send(uint32_t helper_tid);
/* Safe in a handler of the host's. Waits until the thread has none queued, or until `end_ns` on
 * CLOCK_MONOTONIC. Returns whether that has freed any. */
bool wake_signal_await_drain(uint32_t helper_tid, uint64_t end_ns);
/* Any thread. For a seccomp filter that forbids read(). Nobody waits from then on. */
void wake_signal_avoid_proc(void);

#endif
