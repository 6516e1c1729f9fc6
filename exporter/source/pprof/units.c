#include "exporter/source/pprof/units.h"
#include "exporter/model/diff_input.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define NS_PER_US 1e3

/* As pprof reads them: in any case, and a kilobyte is 1024 bytes. Words may end in s. */
static const struct {
	const char *word;
	const char *symbols[2];
	struct unit unit;
} known_units[] = {
	{"nanosecond", {"ns", "nanos"}, {UNIT_TIME, 1}},
	{"microsecond", {"us", "\xc2\xb5s"}, {UNIT_TIME, 1e3}},
	{"millisecond", {"ms", "millis"}, {UNIT_TIME, 1e6}},
	{"second", {"s", "sec"}, {UNIT_TIME, 1e9}},
	{"minute", {"min", "mins"}, {UNIT_TIME, 60e9}},
	{"hour", {"hr", "hrs"}, {UNIT_TIME, 3600e9}},
	{"byte", {"b", "by"}, {UNIT_SIZE, 1}},
	{"kilobyte", {"kb", "kib"}, {UNIT_SIZE, 0x1p10}},
	{"megabyte", {"mb", "mib"}, {UNIT_SIZE, 0x1p20}},
	{"gigabyte", {"gb", "gib"}, {UNIT_SIZE, 0x1p30}},
	{"terabyte", {"tb", "tib"}, {UNIT_SIZE, 0x1p40}},
	{"count", {"", "none"}, {UNIT_COUNT, 1}},
	{"sample", {"1", "objects"}, {UNIT_COUNT, 1}},
};

struct unit unit_named(const char *name)
{
	for (size_t i = 0; i < sizeof known_units / sizeof *known_units; i++) {
		size_t length = strlen(known_units[i].word);

		if ((strncasecmp(name, known_units[i].word, length) == 0 &&
		     (!name[length] || strcasecmp(name + length, "s") == 0)) ||
		    strcasecmp(name, known_units[i].symbols[0]) == 0 ||
		    strcasecmp(name, known_units[i].symbols[1]) == 0)
			return known_units[i].unit;
	}
	return (struct unit){name, 1};
}

struct amount_text unit_format(const char *base, double amount)
{
	double size = amount < 0 ? -amount : amount;
	struct amount_text out;

	if (strcmp(base, UNIT_SIZE) == 0)
		return measure_format(measure_weight(PROFILE_ALLOC), amount);
	if (strcmp(base, UNIT_TIME) != 0)
		return measure_format(measure_count(PROFILE_CPU), amount);
	/* Our own samples are never this short, but a wait for a lock may be. */
	if (size == 0 || size >= NS_PER_MS / 10.0)
		return measure_format(measure_weight(PROFILE_CPU), amount);
	if (size >= NS_PER_US)
		snprintf(out.text, sizeof out.text, "%.1fus", amount / NS_PER_US);
	else
		snprintf(out.text, sizeof out.text, "%.0fns", amount);
	return out;
}

const char *unit_quantity(const char *base)
{
	return strcmp(base, UNIT_TIME) == 0    ? "time"
	       : strcmp(base, UNIT_SIZE) == 0  ? "size"
	       : strcmp(base, UNIT_COUNT) == 0 ? "count"
					       : "amount";
}
