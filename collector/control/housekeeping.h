/* The helper thread's periodic job. It finds threads that did not pass through our pthread_create,
 * detects that the host has replaced our signal handler, sends module files to a sidecar, and ends
 * the helper thread when that is not needed or is in the host's way. */
#ifndef COLLECTOR_CONTROL_HOUSEKEEPING_H
#define COLLECTOR_CONTROL_HOUSEKEEPING_H

#include "collector/control/helper_job.h"

#include <stdbool.h>

/* Call it for each new ring. With `serves_only_sidecar`, the helper thread ends once a sidecar can
 * see this process and has its module files. */
const struct helper_job *housekeeping_job(bool serves_only_sidecar);

#endif
