/* Serves the running hosts' memory figures on the control socket and /metrics. Control threads. */
#ifndef EXPORTER_SERVICE_CONTROL_MEMORY_COMMANDS_H
#define EXPORTER_SERVICE_CONTROL_MEMORY_COMMANDS_H

#include "exporter/service/control/commands.h"

#include <stdio.h>

/* With more hosts than this, only those with the largest resident sets get series. */
#define MEMORY_METRICS_MAX_HOSTS 100
/* This keeps a reply below the client's size limit. */
#define MEMORY_REPLY_MAX_HOSTS 1000

control_handler control_memory;
/* Asks the hosts that use jemalloc's heap profiler to dump now. Waits a few seconds at most. */
void memory_ask_for_dumps(const struct control_context *context);
void memory_print_metrics(FILE *stream, const struct control_context *context);

#endif
