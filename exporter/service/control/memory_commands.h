/* Memory figures of the running hosts, for the control socket and /metrics. Control threads. */
#ifndef EXPORTER_SERVICE_CONTROL_MEMORY_COMMANDS_H
#define EXPORTER_SERVICE_CONTROL_MEMORY_COMMANDS_H

#include "exporter/service/control/commands.h"

#include <stdio.h>

/* Of more hosts, those with the largest resident sets get series. */
#define MEMORY_METRICS_MAX_HOSTS 100
/* A reply stays within what a client takes. */
#define MEMORY_REPLY_MAX_HOSTS 1000

control_handler control_memory;
/* Has those hosts whose heap profile is jemalloc's dump it now. Waits a few seconds at most. */
void memory_ask_for_dumps(const struct control_context *context);
void memory_print_metrics(FILE *stream, const struct control_context *context);

#endif
