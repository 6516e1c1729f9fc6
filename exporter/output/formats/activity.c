#include "exporter/output/formats/activity.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char *program_name(const struct profile *profile, uint32_t sample)
{
	size_t depth;
	const uint32_t *stack = profile_sample_stack(profile, sample, &depth);

	while (depth-- > 0) {
		uint32_t id = profile_location(profile, stack[depth])->mapping;

		if (id != PROFILE_NO_MAPPING && profile_mapping(profile, id)->is_executable)
			return basename(
				profile_string(profile, profile_mapping(profile, id)->path));
	}
	return NULL;
}

static char *describe_thread(struct timeline_thread thread, const char *name)
{
	if (thread.pid == 0 && thread.tid == 0)
		return memory_copy_string("[other threads]");
	if (thread.tid == 0)
		return memory_format("[no thread] %u", thread.pid);
	if (thread.tid == thread.pid)
		return memory_format("%s %u", name ? name : "process", thread.pid);
	return memory_format("%s %u/%u", name ? name : "thread", thread.pid, thread.tid);
}

/* Names each thread after its last sample, since a new thread or process starts under its parent's
 * name. */
static void name_threads(struct activity *activity, const struct profile *profile)
{
	AUTO_FREE const char **names = memory_zeroed(activity->thread_count, sizeof *names);

	for (size_t i = activity->part_count; i-- > 0;) {
		const struct activity_part *part = &activity->parts[i];

		if (part->thread == 0 || names[part->thread])
			continue;

		uint32_t own = profile_label_value(profile, part->sample, "thread_name");
		names[part->thread] =
			own ? profile_string(profile, own) : program_name(profile, part->sample);
	}
	activity->thread_names = memory_zeroed(activity->thread_count, sizeof(char *));
	activity->thread_names[0] = memory_copy_string("[no thread]");
	for (uint32_t id = 1; id < activity->thread_count; id++)
		activity->thread_names[id] =
			describe_thread(timeline_thread(profile->timeline, id - 1), names[id]);
}

static int earliest_first(const void *left_part, const void *right_part)
{
	const struct activity_part *left = left_part;
	const struct activity_part *right = right_part;

	if (left->bucket != right->bucket)
		return left->bucket < right->bucket ? -1 : 1;
	if (left->sample != right->sample)
		return left->sample < right->sample ? -1 : 1;
	return (left->thread > right->thread) - (left->thread < right->thread);
}

void activity_init(struct activity *activity, const struct profile *profile)
{
	const struct timeline *timeline = profile->timeline;
	uint32_t cells = timeline ? timeline->cells.count : 0;
	uint32_t samples = profile->samples.count;
	struct activity_part *parts = memory_zeroed((size_t)samples + cells, sizeof *parts);
	size_t count = 0;

	/* parts[id] holds what has no known time. It starts as the whole sample, and each cell is
	 * then subtracted from it. */
	for (uint32_t id = 0; id < samples; id++)
		parts[id] = (struct activity_part){.sample = id, .values = profile->values[id]};
	for (uint32_t id = 0; id < cells; id++) {
		const struct timeline_key *key = timeline_cell(timeline, id);
		struct profile_values *rest = &parts[key->sample].values;
		struct profile_values values = {MIN(timeline->values[id].count, rest->count),
						MIN(timeline->values[id].weight, rest->weight)};
		uint64_t bucket = (key->start_ns - timeline->first_ns) / timeline->bucket_ns;

		parts[samples + id] = (struct activity_part){key->sample, key->thread + 1,
							     (uint32_t)bucket + 1, values};
		rest->count -= values.count;
		rest->weight -= values.weight;
	}
	for (size_t i = 0; i < (size_t)samples + cells; i++)
		if (parts[i].values.count || parts[i].values.weight)
			parts[count++] = parts[i];
	qsort(parts, count, sizeof *parts, earliest_first);

	*activity = (struct activity){
		.parts = parts,
		.part_count = count,
		.thread_count = 1 + (timeline ? timeline->threads.count : 0),
	};
	name_threads(activity, profile);
}

void activity_fini(struct activity *activity)
{
	for (uint32_t id = 0; id < activity->thread_count; id++)
		free(activity->thread_names[id]);
	free(activity->thread_names);
	free(activity->parts);
}

const char *activity_title(const struct profile *profile)
{
	AUTO_FREE uint64_t *weights = memory_zeroed(profile->strings.count, sizeof *weights);
	uint32_t heaviest = 0;

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint32_t service = profile_label_value(profile, id, LABEL_SERVICE_NAME);

		weights[service] = profile_sum(weights[service], profile->values[id].weight);
		if (heaviest == 0 || weights[service] > weights[heaviest])
			heaviest = service;
	}
	return heaviest ? profile_string(profile, heaviest) : "profile";
}
