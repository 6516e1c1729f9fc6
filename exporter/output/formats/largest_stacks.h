/* Prints the few largest stacks of one type. Allocations and waits end in the same few leaf
 * functions whoever the caller is, so for those types a table of functions shows little. */
#ifndef EXPORTER_OUTPUT_FORMATS_LARGEST_STACKS_H
#define EXPORTER_OUTPUT_FORMATS_LARGEST_STACKS_H

#include "exporter/model/function_names.h"

#include <stdio.h>

void largest_stacks_print(FILE *stream, const struct profile *profile,
			  const struct function_names *names, const struct measure *measure);

#endif
