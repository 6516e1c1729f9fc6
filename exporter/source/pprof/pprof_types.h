/* The sample types of a pprof file, their units, and how its samples' values become theirs. */
#ifndef EXPORTER_SOURCE_PPROF_PPROF_TYPES_H
#define EXPORTER_SOURCE_PPROF_PPROF_TYPES_H

#include "exporter/model/diff_input.h"
#include "exporter/model/measure.h"
#include "proto/pprof.pb-c.h"

#define PPROF_MAX_TYPES 256

/* Where a sample has the value of one type. */
struct value_source {
	size_t index;
	double factor;
};

/* Fills in the types of `input`, and returns their sources, for free(). The file has from 1 to
 * PPROF_MAX_TYPES types, and every string that its header refers to. */
struct value_source *pprof_types_read(const Pprof__Profile *file, struct diff_input *input);

/* An amount of a base unit, such as "1.50s", "12.0MiB" or "7". */
struct amount_text unit_format(const char *base, double amount);
/* What is measured in it: "time", "size", "count" or "amount". */
const char *unit_quantity(const char *base);

#endif
