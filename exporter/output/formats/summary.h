/* Prints the summary at the end of a run: the hottest functions and largest stacks of each type. */
#ifndef EXPORTER_OUTPUT_FORMATS_SUMMARY_H
#define EXPORTER_OUTPUT_FORMATS_SUMMARY_H

#include "exporter/model/profile.h"

#include <stdio.h>

void summary_print(FILE *stream, const struct profile *profile, size_t max_rows);

#endif
