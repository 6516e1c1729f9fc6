/* Prints the functions that grew and shrank most between two profiles. */
#ifndef TOOLS_LIB_CHANGE_TABLE_H
#define TOOLS_LIB_CHANGE_TABLE_H

#include "tools/lib/type_choice.h"

struct change_options {
	size_t max_rows; /* in each direction */
	bool normalized; /* compare shares of each profile's total, not amounts */
	bool by_total;   /* count a function with its callees, not only itself */
};

void change_table_print(const struct diff_input inputs[2], struct type_pair types,
			struct change_options options);

#endif
