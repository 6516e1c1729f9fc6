/* The functions that grew and shrank most between two profiles, for a terminal. */
#ifndef TOOLS_COMMAND_DIFF_CHANGE_TABLE_H
#define TOOLS_COMMAND_DIFF_CHANGE_TABLE_H

#include "exporter/model/profile.h"

#include <stdio.h>

struct change_options {
	const struct measure *measure;
	size_t max_rows; /* in each direction */
	bool normalized; /* shares of each profile's total, where otherwise amounts */
	bool by_total;   /* with what a function calls, where otherwise without */
};

void change_table_print(FILE *stream, const struct profile *before, const struct profile *after,
			struct change_options options);

#endif
