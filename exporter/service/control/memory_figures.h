/* The name of each memory figure in JSON and on /metrics, and its help text. */
#ifndef EXPORTER_SERVICE_CONTROL_MEMORY_FIGURES_H
#define EXPORTER_SERVICE_CONTROL_MEMORY_FIGURES_H

#include "shm/memory/reading.h"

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
