#include "exporter/model/profile_copy.h"
#include "exporter/base/memory.h"

#include <stdlib.h>

struct copier {
	struct profile *target;
	const struct profile *source;
	/* By id in the source: the id in the target + 1, or 0 until it is copied. */
	uint32_t *locations;
	uint32_t *label_sets;
};

static uint32_t copy_string(struct copier *copier, uint32_t id)
{
	return profile_add_string(copier->target, profile_string(copier->source, id));
}

static uint32_t copy_mapping(struct copier *copier, uint32_t id)
{
	if (id == PROFILE_NO_MAPPING)
		return id;

	struct profile_mapping mapping = *profile_mapping(copier->source, id);
	mapping.path = copy_string(copier, mapping.path);
	mapping.build_id = copy_string(copier, mapping.build_id);
	return profile_add_mapping(copier->target, &mapping);
}

static uint32_t copy_location(struct copier *copier, uint32_t id)
{
	const struct profile_location *location = profile_location(copier->source, id);
	struct profile_line *lines = memory_zeroed(location->line_count, sizeof *lines);

	for (uint32_t i = 0; i < location->line_count; i++) {
		struct profile_function function =
			*profile_function(copier->source, location->lines[i].function);

		function.name = copy_string(copier, function.name);
		function.system_name = copy_string(copier, function.system_name);
		function.file = copy_string(copier, function.file);
		lines[i] = (struct profile_line){profile_add_function(copier->target, &function),
						 location->lines[i].line};
	}
	id = profile_add_location(copier->target, copy_mapping(copier, location->mapping),
				  location->address, lines, location->line_count);
	free(lines);
	return id;
}

static uint32_t copy_stack(struct copier *copier, uint32_t id)
{
	size_t depth;
	const uint32_t *stack = profile_stack(copier->source, id, &depth);
	uint32_t *copy = memory_zeroed(depth, sizeof *copy);

	for (size_t i = 0; i < depth; i++) {
		if (!copier->locations[stack[i]])
			copier->locations[stack[i]] = 1 + copy_location(copier, stack[i]);
		copy[i] = copier->locations[stack[i]] - 1;
	}
	id = profile_add_stack(copier->target, copy, depth);
	free(copy);
	return id;
}

static uint32_t copy_label_set(struct copier *copier, uint32_t id)
{
	size_t count;
	const struct profile_label *labels = profile_label_set(copier->source, id, &count);
	struct profile_label *copy = memory_zeroed(count, sizeof *copy);

	for (size_t i = 0; i < count; i++) {
		copy[i].key = copy_string(copier, labels[i].key);
		copy[i].value = copy_string(copier, labels[i].value);
	}

	uint32_t copy_id = profile_add_label_set(copier->target, copy, count);
	sampling_table_add(&copier->target->sampling, copy_id,
			   sampling_table_get(&copier->source->sampling, id));
	free(copy);
	return copy_id;
}

void profile_copy_samples(struct profile *target, const struct profile *source,
			  const bool *is_wanted)
{
	struct copier copier = {
		.target = target,
		.source = source,
		.locations = memory_zeroed(source->locations.count, sizeof(uint32_t)),
		.label_sets = memory_zeroed(source->label_sets.count, sizeof(uint32_t)),
	};

	for (uint32_t id = 0; id < source->samples.count; id++) {
		const struct profile_sample_key *sample = profile_sample(source, id);
		uint32_t *label_set = &copier.label_sets[sample->label_set];

		if (is_wanted && !is_wanted[id])
			continue;
		if (!*label_set)
			*label_set = 1 + copy_label_set(&copier, sample->label_set);
		profile_add_sample(target, sample->type, copy_stack(&copier, sample->stack),
				   *label_set - 1, source->values[id]);
	}
	free(copier.locations);
	free(copier.label_sets);
}
