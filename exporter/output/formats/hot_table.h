/* Prints the summary at the end of a run: a short table of the hottest functions of each type. */
#ifndef EXPORTER_OUTPUT_FORMATS_HOT_TABLE_H
#define EXPORTER_OUTPUT_FORMATS_HOT_TABLE_H

#include "exporter/model/profile.h"

#include <stdio.h>

void hot_table_print(FILE *stream, const struct profile *profile, size_t max_rows);

#endif
