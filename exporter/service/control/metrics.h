/* The status, in Prometheus's text format. */
#ifndef EXPORTER_SERVICE_CONTROL_METRICS_H
#define EXPORTER_SERVICE_CONTROL_METRICS_H

#include <jansson.h>
#include <stdio.h>

/* Further applications count under app="[other]". */
#define METRICS_MAX_APPS 50

void metrics_print(FILE *stream, const json_t *status);

/* `name` is without the prefix that all have. */
void metrics_print_heading(FILE *stream, const char *name, const char *help);
/* `text` is printable UTF-8. */
void metrics_print_label(FILE *stream, const char *label, const char *text);

#endif
