/* Runs the exporter's service together with its control socket and HTTP endpoints. */
#ifndef EXPORTER_SERVICE_CONTROL_CONTROL_H
#define EXPORTER_SERVICE_CONTROL_CONTROL_H

#include "exporter/service/service.h"

/* Starts the control threads, calls service_run(), and stops them. Returns the exit status. */
int control_run_service(const struct service_config *config);

#endif
