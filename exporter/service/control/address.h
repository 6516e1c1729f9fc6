/*
 * Locates the control socket, FOLDER/control/socket. Other users may be able to write to FOLDER, so
 * the socket is in a private subfolder, which the exporter keeps locked while it runs.
 */
#ifndef EXPORTER_SERVICE_CONTROL_ADDRESS_H
#define EXPORTER_SERVICE_CONTROL_ADDRESS_H

#include <sys/un.h>

#define CONTROL_FOLDER_NAME "control"
#define CONTROL_SOCKET_NAME "socket"
/* A client first connects to this wake-up socket. The exporter closes that connection once the
 * control socket is ready. server.h says why. */
#define CONTROL_WAKE_NAME "bell"

struct control_address {
	struct sockaddr_un socket;
	char url[sizeof "ipc://" + sizeof(struct sockaddr_un)];
};

/* Makes and locks the private folder. Returns its descriptor. */
int control_folder_claim(int folder_fd);
/* Returns a descriptor of the private folder. -ESRCH: no exporter holds it. */
int control_folder_open(const char *folder);
/* The address of the socket `name`. It goes through /proc/self/fd where possible, so that a long
 * `folder` still fits sun_path. It is valid only while `control_fd` is open. */
int control_address_of(const char *folder, int control_fd, const char *name,
		       struct control_address *address);

#endif
