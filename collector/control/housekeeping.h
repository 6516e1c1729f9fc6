/* The helper thread's standing job. It finds threads that did not pass through our pthread_create,
 * detects that the host has replaced our signal handler, sends module files to a sidecar, and ends
 * the helper thread when that is not needed or is in the host's way. */
#ifndef COLLECTOR_CONTROL_HOUSEKEEPING_H
#define COLLECTOR_CONTROL_HOUSEKEEPING_H

#include "collector/control/helper_job.h"

#include <stdbool.h>

/* For each new ring. `serves_only_sidecar`: the thread may go once a sidecar sees the host. */
const struct helper_job *housekeeping_job(bool serves_only_sidecar);

#endif
