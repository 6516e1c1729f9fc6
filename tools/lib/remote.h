/* Finds a running exporter and sends it requests. Each function prints its own error message. */
#ifndef TOOLS_LIB_REMOTE_H
#define TOOLS_LIB_REMOTE_H

#include "exporter/service/control/client.h"

#include <stdbool.h>

/* The exporter and the hosts that the user chose. Each is NULL unless given. */
struct remote_target {
	const char *folder;
	const char *app, *pid, *id;
};

/* Adds the choice of hosts to a request. Returns false for a wrong PID. */
bool remote_add_choice(json_t *request, const struct remote_target *choice);

/* If `folder` is NULL, connects to the exporter of RINGPROF_SIDECAR, or else to this user's only
 * exporter. Returns NULL on failure. */
struct control_client *remote_connect(const char *folder);
/* Connects and sends `request`, whose reference it takes. Returns the reply, for json_decref, or
 * NULL. */
json_t *remote_call(const char *folder, json_t *request, int timeout_ms);

#endif
