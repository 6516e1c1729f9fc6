#include "exporter/encode/speedscope.h"
#include "exporter/encode/activity.h"
#include "exporter/encode/json.h"

#define ALL_THREADS UINT32_MAX

struct frame {
	uint32_t name;
	uint32_t file;
	uint32_t start_line;
};

struct writer {
	const struct profile *profile;
	struct activity activity;
	struct interner frames; /* those that were written */
	struct buffer *out;
};

static void write_stack(struct writer *writer, uint32_t sample)
{
	const struct profile *profile = writer->profile;
	size_t depth;
	const uint32_t *stack =
		profile_stack(profile, profile_sample(profile, sample)->stack, &depth);

	json_separate(writer->out);
	json_raw(writer->out, "[");
	while (depth-- > 0) {
		const struct profile_location *location = profile_location(profile, stack[depth]);

		for (uint32_t i = location->line_count; i-- > 0;) {
			const struct profile_function *function =
				profile_function(profile, location->lines[i].function);
			struct frame frame = {function->name, function->file, function->start_line};

			json_separate(writer->out);
			json_number(writer->out,
				    interner_add(&writer->frames, &frame, sizeof frame));
		}
	}
	json_raw(writer->out, "]");
}

static bool belongs(const struct activity_part *part, uint32_t thread)
{
	return part->values.weight && (thread == ALL_THREADS || part->thread == thread);
}

static void write_profile(struct writer *writer, uint32_t thread, const char *name)
{
	const struct activity_part *parts = writer->activity.parts;
	struct buffer *out = writer->out;
	uint64_t total = 0;

	json_separate(out);
	json_raw(out, "{\"type\":\"sampled\",\"unit\":\"nanoseconds\",\"name\":");
	json_quoted(out, name);
	json_raw(out, ",\"samples\":[");
	for (size_t i = 0; i < writer->activity.part_count; i++)
		if (belongs(&parts[i], thread))
			write_stack(writer, parts[i].sample);
	json_raw(out, "],\"weights\":[");
	for (size_t i = 0; i < writer->activity.part_count; i++) {
		if (!belongs(&parts[i], thread))
			continue;
		json_separate(out);
		json_number(out, parts[i].values.weight);
		total = profile_sum(total, parts[i].values.weight);
	}
	json_raw(out, "],\"startValue\":0,\"endValue\":");
	json_number(out, total);
	json_raw(out, "}");
}

static void write_frames(const struct writer *writer)
{
	struct buffer *out = writer->out;

	for (uint32_t id = 0; id < writer->frames.count; id++) {
		const struct frame *frame = interner_key(&writer->frames, id, NULL);

		json_separate(out);
		json_raw(out, "{\"name\":");
		json_quoted(out, profile_string(writer->profile, frame->name));
		if (frame->file) {
			json_raw(out, ",\"file\":");
			json_quoted(out, profile_string(writer->profile, frame->file));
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
	const struct activity *activity = &writer.activity;

	activity_init(&writer.activity, profile);
	json_raw(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
		      "\"exporter\":\"ringprof@" RINGPROF_VERSION "\",\"name\":");
	json_quoted(out, activity_title(profile));
	json_raw(out, ",\"activeProfileIndex\":0,\"profiles\":[");
	write_profile(&writer, ALL_THREADS, "All threads");
	for (uint32_t id = 1; activity->thread_count > 2 && id < activity->thread_count; id++)
		write_profile(&writer, id, activity->thread_names[id]);
	json_raw(out, "],\"shared\":{\"frames\":[");
	write_frames(&writer);
	json_raw(out, "]}}\n");
	interner_fini(&writer.frames);
	activity_fini(&writer.activity);
}
