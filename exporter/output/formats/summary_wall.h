/* Prints the summary's tables for wall time: the time by state, and the functions that waited. */
#ifndef EXPORTER_OUTPUT_FORMATS_SUMMARY_WALL_H
#define EXPORTER_OUTPUT_FORMATS_SUMMARY_WALL_H

#include "exporter/model/function_names.h"

#include <stdio.h>

/* For the profile of `names`. No table has more than `max_rows`. */
void summary_wall_print(FILE *stream, const struct function_names *names, size_t max_rows);

#endif
