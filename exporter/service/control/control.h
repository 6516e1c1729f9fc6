/* All by which a running exporter is watched and steered: its socket, and its HTTP endpoints. */
#ifndef EXPORTER_SERVICE_CONTROL_CONTROL_H
#define EXPORTER_SERVICE_CONTROL_CONTROL_H

#include "exporter/service/service.h"

/* service_run, with the control threads around it. */
int control_run_service(const struct service_config *config);

#endif
