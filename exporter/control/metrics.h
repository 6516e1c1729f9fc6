/* The status, in Prometheus's text format. */
#ifndef EXPORTER_CONTROL_METRICS_H
#define EXPORTER_CONTROL_METRICS_H

#include <jansson.h>
#include <stdio.h>

/* Further applications count under app="[other]". */
#define METRICS_MAX_APPS 50

void metrics_print(FILE *stream, const json_t *status);

#endif
