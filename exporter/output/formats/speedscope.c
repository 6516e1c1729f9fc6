#include "exporter/output/formats/speedscope.h"
#include "exporter/model/function_names.h"
#include "exporter/output/formats/activity.h"
#include "exporter/output/formats/json.h"

#include <stdio.h>

#define ALL_THREADS UINT32_MAX

/* Overloads have one name, but each its own first line. */
struct frame {
	uint32_t function;
	uint32_t start_line;
};

struct writer {
	const struct profile *profile;
	const struct measure *measure; /* being written */
	struct function_names names;
	struct activity activity;
	struct interner frames; /* those that were written */
	struct buffer *out;
};

static void write_stack(struct writer *writer, uint32_t sample)
{
	const struct profile *profile = writer->profile;
	size_t depth;
	const uint32_t *stack = profile_sample_stack(profile, sample, &depth);

	json_separate(writer->out);
	json_raw(writer->out, "[");
	while (depth-- > 0) {
		const struct profile_location *location = profile_location(profile, stack[depth]);

		for (uint32_t i = location->line_count; i-- > 0;) {
			const struct profile_function *function =
				profile_function(profile, location->lines[i].function);
			struct frame frame = {function_names_id(&writer->names, 0, stack[depth], i),
					      function->start_line};

			if (!frame.start_line)
				frame.start_line =
					writer->names.functions[frame.function].identity.start_line;
			json_separate(writer->out);
			json_number(writer->out,
				    interner_add(&writer->frames, &frame, sizeof frame));
		}
	}
	json_raw(writer->out, "]");
}

static bool belongs(const struct writer *writer, const struct activity_part *part, uint32_t thread)
{
	return profile_sample(writer->profile, part->sample)->type == writer->measure->type &&
	       measure_value(writer->measure, part->values) &&
	       (thread == ALL_THREADS || part->thread == thread);
}

struct entry {
	uint32_t sample;
	uint64_t weight;
};

struct entries {
	ARRAY(struct entry);
};

/* A wait has a part in every bucket that it crosses, and each entry repeats its whole stack. So
 * those of one thread are joined again. All threads together have no order of waits to keep. */
static struct entries list_entries(const struct writer *writer, uint32_t thread)
{
	const struct activity *activity = &writer->activity;
	bool is_wall = writer->measure->type == PROFILE_WALL;
	bool keeps_order = thread != ALL_THREADS || activity->thread_count <= 2;
	AUTO_FREE size_t *last_entry =
		memory_zeroed(writer->profile->samples.count, sizeof(size_t));
	struct entries entries = {0};

	for (size_t i = 0; i < activity->part_count; i++) {
		const struct activity_part *part = &activity->parts[i];
		size_t *last = &last_entry[part->sample]; /* counted from 1 */

		if (!belongs(writer, part, thread))
			continue;
		if (!is_wall || !*last || (keeps_order && *last != entries.count)) {
			*array_append(&entries) = (struct entry){part->sample, 0};
			*last = entries.count;
		}

		uint64_t *weight = &entries.items[*last - 1].weight;
		*weight = profile_sum(*weight, measure_value(writer->measure, part->values));
	}
	return entries;
}

static void write_profile(struct writer *writer, uint32_t thread, const char *name)
{
	struct entries entries = list_entries(writer, thread);
	struct buffer *out = writer->out;
	uint64_t total = 0;

	json_separate(out);
	json_raw(out, "{\"type\":\"sampled\",\"unit\":");
	json_quoted(out, writer->measure->is_count ? "none" : writer->measure->unit);
	json_raw(out, ",\"name\":");
	json_quoted(out, name);
	json_raw(out, ",\"samples\":[");
	for (size_t i = 0; i < entries.count; i++)
		write_stack(writer, entries.items[i].sample);
	json_raw(out, "],\"weights\":[");
	for (size_t i = 0; i < entries.count; i++) {
		json_separate(out);
		json_number(out, entries.items[i].weight);
		total = profile_sum(total, entries.items[i].weight);
	}
	json_raw(out, "],\"startValue\":0,\"endValue\":");
	json_number(out, total);
	json_raw(out, "}");
	free(entries.items);
}

static bool has_samples(const struct writer *writer, uint32_t thread)
{
	for (size_t i = 0; i < writer->activity.part_count; i++)
		if (belongs(writer, &writer->activity.parts[i], thread))
			return true;
	return false;
}

static void write_measure(struct writer *writer)
{
	const struct activity *activity = &writer->activity;
	bool is_alone = profile_types(writer->profile) == TYPE_BIT(writer->measure->type);
	bool by_thread = activity->thread_count > 2 &&
			 !profile_type_table[writer->measure->type].weighs_bytes;
	char name[512];

	write_profile(writer, ALL_THREADS, is_alone ? "All threads" : writer->measure->title);
	for (uint32_t id = 1; by_thread && id < activity->thread_count; id++) {
		snprintf(name, sizeof name, "%s: %s", writer->measure->title,
			 activity->thread_names[id]);
		if (has_samples(writer, id))
			write_profile(writer, id, is_alone ? activity->thread_names[id] : name);
	}
}

static void write_frames(const struct writer *writer)
{
	struct buffer *out = writer->out;

	for (uint32_t id = 0; id < writer->frames.count; id++) {
		const struct frame *frame = interner_key(&writer->frames, id, NULL);
		const struct named_function *function = &writer->names.functions[frame->function];

		json_separate(out);
		json_raw(out, "{\"name\":");
		json_quoted(out, function->text);
		if (*function->identity.file) {
			json_raw(out, ",\"file\":");
			json_quoted(out, function->identity.file);
		}
		if (frame->start_line) {
			json_raw(out, ",\"line\":");
			json_number(out, frame->start_line);
		}
		json_raw(out, "}");
	}
}

void speedscope_encode(const struct profile *profile, struct buffer *out)
{
	struct writer writer = {.profile = profile, .out = out};
	struct measure_list measures = measures_to_choose(profile_types(profile));

	function_names_init(&writer.names, profile);
	activity_init(&writer.activity, profile);
	json_raw(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
		      "\"exporter\":\"ringprof@" RINGPROF_VERSION "\",\"name\":");
	json_quoted(out, activity_title(profile));
	json_raw(out, ",\"activeProfileIndex\":0,\"profiles\":[");
	for (size_t i = 0; i < measures.count; i++) {
		writer.measure = measures.items[i];
		write_measure(&writer);
	}
	json_raw(out, "],\"shared\":{\"frames\":[");
	write_frames(&writer);
	json_raw(out, "]}}\n");
	interner_fini(&writer.frames);
	activity_fini(&writer.activity);
	function_names_fini(&writer.names);
}
