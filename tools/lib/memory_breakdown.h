/* Prints the JSON reports of exporter/service/control/memory_report.h as text. */
#ifndef TOOLS_LIB_MEMORY_BREAKDOWN_H
#define TOOLS_LIB_MEMORY_BREAKDOWN_H

#include <jansson.h>

/* Prints each level from the live heap up to the limit, and explains the differences. */
void breakdown_print(const json_t *report);
/* Prints a line for each report in an array. */
void breakdown_print_history(const json_t *reports);

#endif
