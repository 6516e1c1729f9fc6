/* Prints what exporter/service/control/memory_report.h makes, for people. */
#ifndef TOOLS_COMMAND_MEMORY_BREAKDOWN_H
#define TOOLS_COMMAND_MEMORY_BREAKDOWN_H

#include <jansson.h>

/* The steps from the live heap to the limit. */
void breakdown_print(const json_t *report);
/* A line for each of an array of reports. */
void breakdown_print_history(const json_t *reports);

#endif
