/* The host's side of the sockets in shm/session/host_socket.h. It serves requests on its own
 * socket, and sends module files to exporters. */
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
	/* Receives a thread's /proc file, and takes `fd`. NULL if no sampler wants these files. */
	void (*take_task_file)(uint32_t tid, int fd);
};

/* For each new ring, while there is no helper thread. The folder is borrowed. */
void link_init(const char *ring_folder, const uint8_t ring_id[SEGMENT_ID_BYTES], bool for_sidecar,
	       struct link_commands served);
/* Finds out whether seccomp allows the system calls of link.c. The other functions do nothing until
 * it has found that it does. */
void link_probe_calls(void);
/* Any thread. The host is about to install this filter. Turns the link off if the filter forbids
 * those calls. */
void link_before_filter(const struct sock_fprog *filter);

/* The helper thread. Opens the socket, or a new one if the host has closed it. */
void link_listen(void);
/* The helper thread. Opens the files of new modules, and sends them to a sidecar if one is
 * running. */
void link_refresh(void);
/* The helper thread. Serves requests for about `wait_ns` at most. Returns false at once if there is
 * no socket. */
bool link_serve(uint64_t wait_ns);
/* The helper thread, or a forked child. */
void link_close(void);

/* Any thread, even in a handler. Sends a running sidecar the files that it lacks. Never waits. */
void link_send_files(void);
/* Ordinary thread, if the host has installed no filter since it began. Sends the exporter a library
 * that is about to be loaded, if the file may soon be deleted. */
void link_send_library(const char *path);
/* Sends every module file to a running sidecar that can see this process, and returns whether there
 * is one. From then on that sidecar finds files and memory figures by itself. Only the helper
 * thread may pass `uses_open_files`. */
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
