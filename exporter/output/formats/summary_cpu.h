/* The lines of the summary that only CPU time has. */
#ifndef EXPORTER_OUTPUT_FORMATS_SUMMARY_CPU_H
#define EXPORTER_OUTPUT_FORMATS_SUMMARY_CPU_H

#include "exporter/model/profile.h"

#include <stdio.h>

/* Prints the shares of user code and the kernel, if they are known. If there are too few samples to
 * trust, says which rate to try. */
void summary_cpu_print(FILE *stream, const struct profile *profile);

#endif
