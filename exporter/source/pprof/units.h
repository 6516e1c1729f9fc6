/* The units of other tools' sample types. */
#ifndef EXPORTER_SOURCE_PPROF_UNITS_H
#define EXPORTER_SOURCE_PPROF_UNITS_H

#include "exporter/model/measure.h"

struct unit {
	const char *base; /* one of UNIT_*, or else the name that was given */
	double factor;
};

struct unit unit_named(const char *name);
/* An amount of a base unit, such as "1.50s", "12.0MiB" or "7". */
struct amount_text unit_format(const char *base, double amount);
/* What is measured in it: "time", "size", "count" or "amount". */
const char *unit_quantity(const char *base);

#endif
