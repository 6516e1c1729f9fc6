/*
 * The control socket is FOLDER/control/socket. Others may be able to write to FOLDER, so it sits in
 * a private folder of its own, which the exporter keeps locked for as long as it lives.
 */
#ifndef EXPORTER_SERVICE_CONTROL_ADDRESS_H
#define EXPORTER_SERVICE_CONTROL_ADDRESS_H

#include <sys/un.h>

#define CONTROL_FOLDER_NAME "control"
#define CONTROL_SOCKET_NAME "socket"
/* Connect here first. The exporter hangs up once the socket is ready. */
#define CONTROL_BELL_NAME "bell"

struct control_address {
	struct sockaddr_un socket;
	char url[sizeof "ipc://" + sizeof(struct sockaddr_un)];
};

/* Makes and locks the private folder. Returns its descriptor. */
int control_folder_claim(int folder_fd);
/* Returns a descriptor of the private folder. -ESRCH: no exporter holds it. */
int control_folder_open(const char *folder);
/* Valid while `control_fd` is open, however long the path of `folder` is. */
int control_address_of(const char *folder, int control_fd, const char *name,
		       struct control_address *address);

#endif
