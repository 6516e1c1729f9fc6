/* Prints the exporter's counters in Prometheus's text format, for /metrics. */
#ifndef EXPORTER_SERVICE_CONTROL_METRICS_H
#define EXPORTER_SERVICE_CONTROL_METRICS_H

#include "exporter/service/control/commands.h"

#include <stdio.h>

void metrics_print(FILE *stream, const struct control_context *context);

/* Prints the HELP and TYPE lines. `name` is without the "ringprof_" prefix. */
void metrics_print_heading(FILE *stream, const char *name, const char *help);
/* `text` is printable UTF-8. */
void metrics_print_label(FILE *stream, const char *label, const char *text);

#endif
