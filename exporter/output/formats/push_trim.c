#include "exporter/output/formats/push_trim.h"
#include "exporter/base/memory.h"
#include "exporter/model/profile_copy.h"
#include "exporter/output/formats/push_labels.h"
#include "exporter/output/formats/push_limits.h"

#include <stdlib.h>
#include <sys/param.h>

#define TRUNCATED_MARKER "[truncated]"
/* Upper bounds on encoded sizes, without the strings' own bytes. */
#define LOCATION_BYTES 96 /* with its mapping, and its id in the sample */
#define LINE_BYTES 56     /* with its function */
#define STRING_BYTES 4

struct trimmer {
	const struct settings *settings;
	const struct profile *source;
	struct profile *target;
	struct location_copier locations;
	/* By id in the source: the id in the target + 1, or 0 until it is copied. */
	uint32_t *stacks;
	uint32_t *label_sets;
	/* By the source's string id: the last stack + 1 whose size included it. */
	uint32_t *string_counted_in;
};

static size_t string_bytes(struct trimmer *trimmer, uint32_t stack, uint32_t id)
{
	size_t size;

	if (trimmer->string_counted_in[id] == stack + 1)
		return 0;
	trimmer->string_counted_in[id] = stack + 1;
	interner_key(&trimmer->source->strings, id, &size);
	return STRING_BYTES + MIN(size, PUSH_MAX_STRING_BYTES);
}

/* An upper bound on what the location adds to the encoded size of `stack`. */
static size_t location_bytes(struct trimmer *trimmer, uint32_t stack, uint32_t id)
{
	const struct profile *source = trimmer->source;
	const struct profile_location *location = profile_location(source, id);
	size_t bytes = LOCATION_BYTES;

	if (location->mapping != PROFILE_NO_MAPPING) {
		const struct profile_mapping *mapping = profile_mapping(source, location->mapping);

		bytes += string_bytes(trimmer, stack, mapping->path);
		bytes += string_bytes(trimmer, stack, mapping->build_id);
	}
	for (uint32_t i = 0; i < MIN(location->line_count, PUSH_MAX_LINES); i++) {
		const struct profile_function *function = profile_function(
			source, location_kept_line(location, i, PUSH_MAX_LINES).function);

		bytes += LINE_BYTES + string_bytes(trimmer, stack, function->name);
		bytes += string_bytes(trimmer, stack, function->system_name);
		bytes += string_bytes(trimmer, stack, function->file);
	}
	return bytes;
}

static uint32_t copy_stack(struct trimmer *trimmer, uint32_t id)
{
	uint32_t kept[PUSH_MAX_DEPTH];
	size_t kept_count = 0;
	size_t bytes = 0;
	size_t depth;
	const uint32_t *stack = profile_stack(trimmer->source, id, &depth);
	size_t max_count = depth <= PUSH_MAX_DEPTH ? depth : PUSH_MAX_DEPTH - 1;

	for (; kept_count < max_count; kept_count++) {
		bytes += location_bytes(trimmer, id, stack[kept_count]);
		if (bytes > PUSH_TARGET_BYTES)
			break;
		kept[kept_count] = profile_copy_location(&trimmer->locations, stack[kept_count]);
	}
	if (kept_count < depth)
		kept[kept_count++] = profile_add_marker(trimmer->target, TRUNCATED_MARKER);
	return profile_add_stack(trimmer->target, kept, kept_count);
}

static void copy_sample(struct trimmer *trimmer, uint32_t id)
{
	const struct profile_sample_key *sample = profile_sample(trimmer->source, id);
	uint32_t *stack = &trimmer->stacks[sample->stack];
	uint32_t *labels = &trimmer->label_sets[sample->label_set];

	if (!*stack)
		*stack = 1 + copy_stack(trimmer, sample->stack);
	if (!*labels)
		*labels = 1 + push_labels_copy(trimmer->target, trimmer->source, sample->label_set,
					       trimmer->settings);
	sampling_table_add(&trimmer->target->sampling, *labels - 1,
			   sampling_table_get(&trimmer->source->sampling, sample->label_set));
	profile_add_sample(trimmer->target, sample->type, *stack - 1, *labels - 1,
			   trimmer->source->values[id]);
}

struct profile *push_trim(const struct profile *source, const struct settings *settings)
{
	struct profile *target = profile_new();
	struct trimmer trimmer = {
		.settings = settings,
		.source = source,
		.target = target,
		.locations = {target, source, PUSH_MAX_STRING_BYTES, PUSH_MAX_LINES,
			      memory_zeroed(source->locations.count, sizeof(uint32_t))},
		.stacks = memory_zeroed(source->stacks.count, sizeof(uint32_t)),
		.label_sets = memory_zeroed(source->label_sets.count, sizeof(uint32_t)),
		.string_counted_in = memory_zeroed(source->strings.count, sizeof(uint32_t)),
	};

	target->start_ns = source->start_ns;
	target->duration_ns = source->duration_ns;
	target->inuse_ns = source->inuse_ns;
	target->period = source->period;
	target->heap_interval_bytes = source->heap_interval_bytes;
	for (uint32_t id = 0; id < source->samples.count; id++)
		if (source->values[id].weight ||
		    (source->values[id].count &&
		     profile_type_table[profile_sample(source, id)->type].weighs_bytes))
			copy_sample(&trimmer, id);

	free(trimmer.locations.ids);
	free(trimmer.stacks);
	free(trimmer.label_sets);
	free(trimmer.string_counted_in);
	return target;
}
