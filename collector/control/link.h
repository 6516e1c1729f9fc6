/* This process's end of shm/session/host_socket.h: its own socket, and what it tells a sidecar
 * unasked. */
#ifndef COLLECTOR_CONTROL_LINK_H
#define COLLECTOR_CONTROL_LINK_H

#include "shm/ring/layout.h"

#include <linux/filter.h>
#include <stdbool.h>

/* What a caller may ask for. All run on the helper thread. Results are 0 or -errno. */
struct link_commands {
	int (*set_paused)(bool paused);
	int (*set_rate)(uint32_t rate_hz);
	int (*gather_memory)(void);
	/* NULL when none is wanted. Takes `fd`. */
	void (*take_task_file)(uint32_t tid, int fd);
};

/* For each new ring, while there is no helper thread. The folder is borrowed. */
void link_init(const char *ring_folder, const uint8_t ring_id[SEGMENT_ID_BYTES], bool for_sidecar,
	       struct link_commands served);
/* Finds out whether a seccomp filter lets the calls of this file through. Until then, and if not,
 * the rest does nothing. */
void link_probe_calls(void);
/* Any thread. Takes that back if this filter, which is about to be installed, is in the way. */
void link_before_filter(const struct sock_fprog *filter);

/* The helper thread. Opens the socket, or a new one if the host has closed it. */
void link_listen(void);
/* The helper thread. Holds new modules open, and offers them to a sidecar that is running. */
void link_refresh(void);
/* The helper thread. Serves requests for at most about this long. False, at once, without a socket.
 */
bool link_serve(uint64_t wait_ns);
/* The helper thread, or a forked child. */
void link_close(void);

/* Any thread, even in a handler. Hands a running sidecar what it has not had, without waiting. */
void link_send_files(void);
/* Ordinary thread, under no filter but those that the process began with. Hands any exporter the
 * library that is about to be loaded, if it may not last. */
void link_send_library(const char *path);
/* Offers every file to a running sidecar that can see this process, and returns whether there is
 * one. From then on that sidecar finds files and figures by itself. `uses_open_files` is for the
 * helper thread. */
bool link_hand_over(bool uses_open_files);
/* Safe anywhere. Makes link_serve return. */
void link_wake(uint32_t helper_tid);
/* See wake_signal_await_drain. */
bool link_await_signals(uint32_t helper_tid, uint64_t end_ns);
/* Ordinary thread. Has the sidecar ship what the rings hold, and sets the last error. -ENOTCONN
 * when none is running. */
int link_flush(uint64_t timeout_ns);
bool link_has_sidecar(void);

#endif
