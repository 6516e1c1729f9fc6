/* Turns the raw stacks of a window into the named samples of a profile. */
#ifndef EXPORTER_SYMBOLIZE_NAMING_H
#define EXPORTER_SYMBOLIZE_NAMING_H

#include "exporter/model/window.h"
#include "exporter/symbolize/rules/rules.h"
#include "exporter/symbolize/symbolizer.h"

#define NAMING_MAX_TARGETS 3

/* A profile that windows are added to. Set what you need of the first four, and zero the rest. */
struct naming_target {
	struct profile *profile;   /* owned */
	const struct rules *rules; /* may be NULL */
	unsigned omitted_types;
	/* For one that takes many windows: past this size, new stacks become [overflow]. It also
	 * bounds the label sets, as in a window. */
	size_t max_bytes;

	struct label_table labels;
	struct live_heap heap; /* to be merged into the profile before that is encoded */
};

void naming_target_fini(struct naming_target *target);
/* Adds a sample to the profile or, for a gauge, to the live heap. The key's ids are the profile's.
 * Returns the sample's id, which means nothing for a gauge. */
uint32_t naming_target_add(struct naming_target *target, struct sample_key key,
			   struct profile_values values);
/* Adds a window's trace to the profile's, if both have one. `samples` gives the profile's id for
 * each of the window's samples. */
void naming_target_add_trace(struct naming_target *target, const struct trace *trace,
			     const uint32_t *samples);
/* The size that `max_bytes` is compared with. */
size_t naming_target_bytes(const struct naming_target *target);

/* Names each distinct address once for all the targets, and widens their time ranges to include
 * the window's. A profile that has a timeline or a trace gets the window's added to it. */
void naming_add_window(struct symbolizer *symbolizer, const struct window *window,
		       struct naming_target *const *targets, size_t target_count);

#endif
