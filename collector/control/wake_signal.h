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

/* Safe anywhere. */
void wake_signal_send(uint32_t helper_tid);
/* Safe anywhere. Waits until the thread has none queued. Returns whether that has freed any. */
bool wake_signal_await_drain(uint32_t helper_tid);

#endif
