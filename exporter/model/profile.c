#include "exporter/model/profile.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/label_table.h"
#include "exporter/model/timeline.h"
#include "exporter/model/trace.h"
#include "shm/base/clock.h"
#include "shm/ring/tag_bytes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct profile *profile_new(void)
{
	struct profile *profile = memory_zeroed(1, sizeof *profile);

	interner_add(&profile->strings, "", 0);
	return profile;
}

struct profile *profile_new_at_rate(uint32_t rate_hz)
{
	struct profile *profile = profile_new();

	profile->period = NS_PER_SECOND / rate_hz;
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	interner_fini(&profile->strings);
	interner_fini(&profile->mappings);
	interner_fini(&profile->functions);
	interner_fini(&profile->locations);
	interner_fini(&profile->stacks);
	interner_fini(&profile->label_sets);
	interner_fini(&profile->samples);
	thread_times_fini(&profile->thread_times);
	timeline_free(profile->timeline);
	trace_free(profile->trace);
	free(profile->sampling.items);
	free(profile->values);
	free(profile);
}

uint32_t profile_add_text(struct profile *profile, const void *bytes, size_t size)
{
	if (text_is_valid(bytes, size))
		return interner_add(&profile->strings, bytes, size);

	AUTO_FREE char *repaired = text_repaired(bytes, size);
	return interner_add_text(&profile->strings, repaired);
}

uint32_t profile_add_string(struct profile *profile, const char *text)
{
	return text ? profile_add_text(profile, text, strlen(text)) : 0;
}

uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping)
{
	return interner_add(&profile->mappings, mapping, sizeof *mapping);
}

uint32_t profile_add_function(struct profile *profile, const struct profile_function *function)
{
	return interner_add(&profile->functions, function, sizeof *function);
}

uint32_t profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
			      const struct profile_line *lines, size_t line_count)
{
	size_t size = sizeof(struct profile_location) + line_count * sizeof *lines;
	AUTO_FREE struct profile_location *location = memory_zeroed(1, size);

	location->address = address;
	location->mapping = mapping;
	location->line_count = (uint32_t)line_count;
	memcpy(location->lines, lines, line_count * sizeof *lines);
	return interner_add(&profile->locations, location, size);
}

uint32_t profile_add_marker(struct profile *profile, const char *name)
{
	uint32_t text = profile_add_string(profile, name);
	struct profile_function function = {.name = text, .system_name = text};
	struct profile_line line = {.function = profile_add_function(profile, &function)};

	return profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
}

uint32_t profile_add_stack(struct profile *profile, const uint32_t *locations, size_t count)
{
	return interner_add(&profile->stacks, locations, count * sizeof *locations);
}

/* An insertion sort: it is stable, and sets are short and mostly in order already. */
static void sort_labels(const struct profile *profile, struct profile_label *labels, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct profile_label label = labels[i];
		const char *key = profile_string(profile, label.key);
		size_t at = i;

		for (; at > 0 && strcmp(profile_string(profile, labels[at - 1].key), key) > 0; at--)
			labels[at] = labels[at - 1];
		labels[at] = label;
	}
}

uint32_t profile_add_label_set(struct profile *profile, struct profile_label *labels, size_t count)
{
	size_t kept = 0;

	sort_labels(profile, labels, count);
	for (size_t i = 0; i < count; i++) {
		bool is_overridden = i + 1 < count && labels[i + 1].key == labels[i].key;

		if (!is_overridden && labels[i].key && labels[i].value)
			labels[kept++] = labels[i];
	}
	return interner_add(&profile->label_sets, labels, kept * sizeof *labels);
}

uint32_t profile_add_tags(struct profile *profile, const uint8_t *tags, size_t size)
{
	struct profile_label labels[LABELS_MAX_KEYS + 1];
	struct tag_view tag;
	size_t count = 0;

	for (size_t offset = 0; tag_next(tags, size, &offset, &tag); count++) {
		labels[count].key = profile_add_text(profile, tag.key, tag.header.key_bytes);
		labels[count].value = profile_add_text(profile, tag.value, tag.header.value_bytes);
	}
	return profile_add_label_set(profile, labels, count);
}

uint32_t profile_add_sample(struct profile *profile, enum profile_type type, uint32_t stack,
			    uint32_t label_set, struct profile_values values)
{
	struct profile_sample_key key = {stack, label_set, type};
	uint32_t id = interner_add(&profile->samples, &key, sizeof key);

	profile->types |= TYPE_BIT(type);
	profile->values = memory_reserve(profile->values, &profile->values_capacity, (size_t)id + 1,
					 sizeof *profile->values);
	profile_values_add(&profile->values[id], values);
	return id;
}

uint64_t profile_measure(const struct profile *profile, uint32_t sample,
			 const struct measure *measure)
{
	if (profile_sample(profile, sample)->type != measure->type)
		return 0;
	return measure_value(measure, profile->values[sample]);
}

struct profile_values profile_total(const struct profile *profile, enum profile_type type)
{
	struct profile_values total = {0};

	for (uint32_t id = 0; id < profile->samples.count; id++)
		if (profile_sample(profile, id)->type == type)
			profile_values_add(&total, profile->values[id]);
	return total;
}

static void coarsen(struct sampling *sampling, struct sampling other)
{
	sampling->period_ns = MAX(sampling->period_ns, other.period_ns);
	sampling->heap_interval_bytes =
		MAX(sampling->heap_interval_bytes, other.heap_interval_bytes);
}

void sampling_table_add(struct sampling_table *table, uint32_t label_set, struct sampling sampling)
{
	coarsen(array_at(table, label_set), sampling);
}

struct sampling sampling_table_get(const struct sampling_table *table, uint32_t label_set)
{
	return label_set < table->capacity ? table->items[label_set] : (struct sampling){0};
}

struct sampling profile_sampling(const struct profile *profile, const uint32_t *samples,
				 size_t count)
{
	struct sampling sampling = {0};

	for (size_t i = 0; i < count; i++)
		coarsen(&sampling,
			sampling_table_get(&profile->sampling,
					   profile_sample(profile, samples[i])->label_set));
	if (!sampling.period_ns)
		sampling.period_ns = profile->period;
	if (!sampling.heap_interval_bytes)
		sampling.heap_interval_bytes = profile->heap_interval_bytes;
	return sampling;
}

void profile_set_unknown(struct profile *profile, unsigned types)
{
	profile->unknown_types = types & profile->types;
	/* Readers of a heap's files count on all four sample types. Only tables leave these out. */
	if (profile->types & ~types & TYPE_BIT(PROFILE_INUSE))
		types &= ~TYPE_BIT(PROFILE_ALLOC);
	profile->types &= ~types;
}

unsigned profile_types(const struct profile *profile)
{
	if (!profile->types && profile->unknown_types)
		return profile->unknown_types;
	return profile->types ? profile->types : TYPE_BIT(PROFILE_CPU);
}

const char *profile_string(const struct profile *profile, uint32_t id)
{
	return interner_key(&profile->strings, id, NULL);
}

const struct profile_mapping *profile_mapping(const struct profile *profile, uint32_t id)
{
	return interner_key(&profile->mappings, id, NULL);
}

const struct profile_function *profile_function(const struct profile *profile, uint32_t id)
{
	return interner_key(&profile->functions, id, NULL);
}

const struct profile_location *profile_location(const struct profile *profile, uint32_t id)
{
	return interner_key(&profile->locations, id, NULL);
}

const uint32_t *profile_stack(const struct profile *profile, uint32_t id, size_t *count)
{
	const uint32_t *locations = interner_key(&profile->stacks, id, count);

	*count /= sizeof *locations;
	return locations;
}

const struct profile_label *profile_label_set(const struct profile *profile, uint32_t id,
					      size_t *count)
{
	const struct profile_label *labels = interner_key(&profile->label_sets, id, count);

	*count /= sizeof *labels;
	return labels;
}

const struct profile_sample_key *profile_sample(const struct profile *profile, uint32_t id)
{
	return interner_key(&profile->samples, id, NULL);
}

const uint32_t *profile_sample_stack(const struct profile *profile, uint32_t sample, size_t *depth)
{
	return profile_stack(profile, profile_sample(profile, sample)->stack, depth);
}

const struct profile_label *profile_sample_labels(const struct profile *profile, uint32_t sample,
						  size_t *count)
{
	return profile_label_set(profile, profile_sample(profile, sample)->label_set, count);
}

uint32_t profile_label_value(const struct profile *profile, uint32_t sample, const char *key)
{
	size_t count;
	const struct profile_label *labels = profile_sample_labels(profile, sample, &count);

	for (size_t i = 0; i < count; i++)
		if (strcmp(profile_string(profile, labels[i].key), key) == 0)
			return labels[i].value;
	return 0;
}
