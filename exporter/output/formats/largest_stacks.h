/* The few largest stacks of one type, in words. Memory is allocated and waiting is done in the
 * same few leaves, whoever asks for it, so there a table of functions tells little. */
#ifndef EXPORTER_OUTPUT_FORMATS_LARGEST_STACKS_H
#define EXPORTER_OUTPUT_FORMATS_LARGEST_STACKS_H

#include "exporter/model/function_names.h"

#include <stdio.h>

void largest_stacks_print(FILE *stream, const struct profile *profile,
			  const struct function_names *names, const struct measure *measure);

#endif
