/* The HTTP endpoints: /metrics, /healthz and /debug/pprof/profile. */
#ifndef EXPORTER_SERVICE_CONTROL_ENDPOINTS_H
#define EXPORTER_SERVICE_CONTROL_ENDPOINTS_H

#include "exporter/service/control/commands.h"

struct endpoints;

/* Listens where the settings say, and fills in `context->listen`. Logs why it failed,
 * and `out` is for endpoints_free even then. */
int endpoints_new(struct control_context *context, struct endpoints **out);
/* Only once `context->stop_fd` is readable. */
void endpoints_free(struct endpoints *endpoints);

#endif
