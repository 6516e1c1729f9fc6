/* The helper thread's usual duty. It finds the threads that did not pass through our
 * pthread_create, notices a signal handler put in place of ours, keeps a sidecar supplied with
 * files, and ends the thread when it is no longer needed or is in the host's way. */
#ifndef COLLECTOR_CONTROL_HOUSEKEEPING_H
#define COLLECTOR_CONTROL_HOUSEKEEPING_H

#include "collector/control/helper_job.h"

#include <stdbool.h>

/* For each new ring. `serves_only_sidecar`: the thread may go once a sidecar sees the host. */
const struct helper_job *housekeeping_job(bool serves_only_sidecar);

#endif
