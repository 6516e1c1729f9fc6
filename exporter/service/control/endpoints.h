/* Serves the HTTP endpoints: /metrics, /healthz, and a route for each profile type. */
#ifndef EXPORTER_SERVICE_CONTROL_ENDPOINTS_H
#define EXPORTER_SERVICE_CONTROL_ENDPOINTS_H

#include "exporter/service/control/commands.h"

struct endpoints;

/* Listens on the `listen` setting's address, and fills in `context->listen`. On failure it logs the
 * reason, and the caller must still free `*out`. */
int endpoints_new(struct control_context *context, struct endpoints **out);
/* Call this only once `context->stop_fd` is readable. */
void endpoints_free(struct endpoints *endpoints);

#endif
