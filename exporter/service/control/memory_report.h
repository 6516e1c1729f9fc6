/* Names each memory figure in JSON and on /metrics, and makes a host's report of them. */
#ifndef EXPORTER_SERVICE_CONTROL_MEMORY_REPORT_H
#define EXPORTER_SERVICE_CONTROL_MEMORY_REPORT_H

#include "shm/memory/reading.h"
#include "shm/ring/layout.h"

#include <jansson.h>

/* The JSON of docs/memory-telemetry.md, less the figures that are unknown. */
json_t *memory_report(const struct segment_identity *identity,
		      const struct memory_reading *reading);

/* A JSON object that holds figures. */
struct figure_section {
	const char *parent; /* may be NULL */
	const char *name;
	const char *metric_prefix; /* NULL: not on /metrics */
	enum memory_group group;
	const struct named_figure {
		unsigned figure;
		const char *name;
		const char *help;
	} * figures;
};

/* Each list ends with a NULL name. */
extern const struct figure_section figure_sections[];

/* NULL when it is not known. */
const char *allocator_kind_name(uint32_t kind);

#endif
