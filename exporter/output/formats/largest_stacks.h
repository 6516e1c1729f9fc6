/* Prints the stacks with the most weight, below the summary's table of functions. */
#ifndef EXPORTER_OUTPUT_FORMATS_LARGEST_STACKS_H
#define EXPORTER_OUTPUT_FORMATS_LARGEST_STACKS_H

#include "exporter/model/function_names.h"

#include <stdio.h>

void largest_stacks_print(FILE *stream, const struct profile *profile,
			  const struct function_names *names, const struct measure *measure);

#endif
