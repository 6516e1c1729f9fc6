#include "exporter/model/profile_copy.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

static uint32_t copy_string(const struct location_copier *copier, uint32_t id)
{
	const char *text = profile_string(copier->source, id);

	return profile_add_text(copier->target, text,
				text_prefix_bytes(text, copier->max_string_bytes));
}

static uint32_t copy_mapping(const struct location_copier *copier, uint32_t id)
{
	if (id == PROFILE_NO_MAPPING)
		return id;

	struct profile_mapping mapping = *profile_mapping(copier->source, id);
	mapping.path = copy_string(copier, mapping.path);
	mapping.build_id = copy_string(copier, mapping.build_id);
	return profile_add_mapping(copier->target, &mapping);
}

static struct profile_line copy_line(const struct location_copier *copier, struct profile_line line)
{
	struct profile_function function = *profile_function(copier->source, line.function);

	function.name = copy_string(copier, function.name);
	function.system_name = copy_string(copier, function.system_name);
	function.file = copy_string(copier, function.file);
	line.function = profile_add_function(copier->target, &function);
	return line;
}

uint32_t profile_copy_location(const struct location_copier *copier, uint32_t id)
{
	if (!copier->ids[id]) {
		const struct profile_location *location = profile_location(copier->source, id);
		uint32_t count = MIN(location->line_count, copier->max_lines);
		AUTO_FREE struct profile_line *lines = memory_zeroed(count, sizeof *lines);

		for (uint32_t i = 0; i < count; i++)
			lines[i] = copy_line(copier, location_kept_line(location, i, count));
		copier->ids[id] = 1 + profile_add_location(copier->target,
							   copy_mapping(copier, location->mapping),
							   location->address, lines, count);
	}
	return copier->ids[id] - 1;
}

static uint32_t copy_stack(const struct location_copier *copier, uint32_t id)
{
	size_t depth;
	const uint32_t *stack = profile_stack(copier->source, id, &depth);
	AUTO_FREE uint32_t *copy = memory_zeroed(depth, sizeof *copy);

	for (size_t i = 0; i < depth; i++)
		copy[i] = profile_copy_location(copier, stack[i]);
	return profile_add_stack(copier->target, copy, depth);
}

static uint32_t copy_label_set(const struct location_copier *copier, uint32_t id)
{
	size_t count;
	const struct profile_label *labels = profile_label_set(copier->source, id, &count);
	AUTO_FREE struct profile_label *copy = memory_zeroed(count, sizeof *copy);

	for (size_t i = 0; i < count; i++) {
		copy[i].key = copy_string(copier, labels[i].key);
		copy[i].value = copy_string(copier, labels[i].value);
	}

	uint32_t copy_id = profile_add_label_set(copier->target, copy, count);
	sampling_table_add(&copier->target->sampling, copy_id,
			   sampling_table_get(&copier->source->sampling, id));
	return copy_id;
}

void profile_copy_samples(struct profile *target, const struct profile *source,
			  const bool *is_wanted)
{
	struct location_copier copier = {target, source, SIZE_MAX, UINT32_MAX,
					 memory_zeroed(source->locations.count, sizeof(uint32_t))};
	/* By id in the source: the id in the target + 1, or 0 until it is copied. */
	AUTO_FREE uint32_t *label_sets =
		memory_zeroed(source->label_sets.count, sizeof *label_sets);

	for (uint32_t id = 0; id < source->samples.count; id++) {
		const struct profile_sample_key *sample = profile_sample(source, id);
		uint32_t *label_set = &label_sets[sample->label_set];

		if (is_wanted && !is_wanted[id])
			continue;
		if (!*label_set)
			*label_set = 1 + copy_label_set(&copier, sample->label_set);
		profile_add_sample(target, sample->type, copy_stack(&copier, sample->stack),
				   *label_set - 1, source->values[id]);
	}
	free(copier.ids);
}
