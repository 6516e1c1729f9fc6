/* Turns a window of raw stacks into named samples. */
#ifndef EXPORTER_SYMBOLIZE_NAMING_H
#define EXPORTER_SYMBOLIZE_NAMING_H

#include "exporter/model/window.h"
#include "exporter/symbolize/rules/rules.h"
#include "exporter/symbolize/symbolizer.h"

#define NAMING_MAX_TARGETS 3

/* A profile to add windows to. */
struct naming_target {
	struct profile *profile;
	unsigned omitted_types;
	/* Bounds for one that takes many windows. Past `max_bytes`, new stacks are [overflow]. */
	struct label_table *labels; /* may be NULL */
	size_t max_bytes;           /* may be 0 */
	const struct rules *rules;  /* may be NULL */
};

/* Names each distinct address once, for all the targets, and stretches their times over the
 * window's. A profile that has a timeline gets the window's added to it. What was inherited is left
 * for the caller to settle. */
void naming_add_window(struct symbolizer *symbolizer, const struct window *window,
		       const struct naming_target *targets, size_t target_count);

#endif
