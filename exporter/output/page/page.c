#include "exporter/output/page/page.h"
#include "exporter/base/memory.h"
#include "exporter/model/function_names.h"
#include "exporter/output/formats/activity.h"
#include "exporter/output/formats/json.h"

#include <stdlib.h>
#include <sys/param.h>

/* The fixed parts of the page, made by embed.py. They surround the gauges' names and the data. */
extern const char page_head[], page_middle[], page_tail[];

enum frame_flag {
	FRAME_INLINED = 1 << 0,
	FRAME_IN_PROGRAM = 1 << 1,
};

/* Texts are ids in the writer's strings. */
struct frame {
	uint32_t name;
	uint32_t file;
	uint32_t line;
	uint32_t module;
	uint32_t flags;
	uint32_t place; /* see function_names.h; `name` ends in it. 0 if there is none */
};

struct stack {
	const uint32_t *frames;
	size_t depth;
	uint32_t id;
};

/* Its tables hold only what samples use, and serve both sides of a difference. */
struct writer {
	const struct page_difference *difference; /* or NULL */
	struct function_names names;
	struct interner strings;
	struct interner frames;
	struct interner stacks;      /* frame ids, root first */
	struct interner label_sets;  /* keys and values in turn */
	struct measure_list columns; /* empty for a difference */
	struct buffer scratch;
	struct buffer *out;
};

/* Maps one profile's ids to those in the writer's tables. */
struct side {
	size_t index;
	const struct profile *profile;
	struct buffer *location_frames; /* outermost first; empty until it is used */
	uint32_t *sample_stacks;
	uint32_t *sample_label_sets;
};

static uint32_t add_string(struct writer *writer, const struct profile *profile, uint32_t id)
{
	return interner_add_text(&writer->strings, profile_string(profile, id));
}

static void add_frames(struct writer *writer, const struct side *side, uint32_t id,
		       struct buffer *frames)
{
	const struct profile *profile = side->profile;
	const struct profile_location *location = profile_location(profile, id);
	const struct profile_mapping *mapping =
		location->mapping == PROFILE_NO_MAPPING
			? &(struct profile_mapping){0}
			: profile_mapping(profile, location->mapping);

	for (uint32_t i = location->line_count; i-- > 0;) {
		const struct profile_function *function =
			profile_function(profile, location->lines[i].function);
		struct frame frame = {.line = location->lines[i].line};
		const struct named_function *named =
			&writer->names
				 .functions[function_names_id(&writer->names, side->index, id, i)];

		frame.name = interner_add_text(&writer->strings, named->text);
		frame.place = named->place ? interner_add_text(&writer->strings, named->place) : 0;
		frame.file = add_string(writer, profile, function->file);
		frame.module = add_string(writer, profile, mapping->path);
		frame.flags = (i + 1 < location->line_count ? FRAME_INLINED : 0) |
			      (mapping->is_executable ? FRAME_IN_PROGRAM : 0);
		uint32_t added = interner_add(&writer->frames, &frame, sizeof frame);
		buffer_append(frames, &added, sizeof added);
	}
}

static uint32_t add_stack(struct writer *writer, struct side *side, uint32_t id)
{
	size_t depth;
	const uint32_t *locations = profile_stack(side->profile, id, &depth);

	writer->scratch.size = 0;
	while (depth-- > 0) {
		struct buffer *frames = &side->location_frames[locations[depth]];

		if (frames->size == 0)
			add_frames(writer, side, locations[depth], frames);
		buffer_append(&writer->scratch, frames->bytes, frames->size);
	}
	return interner_add(&writer->stacks, writer->scratch.bytes, writer->scratch.size);
}

static uint32_t add_label_set(struct writer *writer, const struct profile *profile, uint32_t id)
{
	size_t count;
	const struct profile_label *labels = profile_label_set(profile, id, &count);

	writer->scratch.size = 0;
	for (size_t i = 0; i < count; i++) {
		uint32_t pair[2];

		pair[0] = add_string(writer, profile, labels[i].key);
		pair[1] = add_string(writer, profile, labels[i].value);
		buffer_append(&writer->scratch, pair, sizeof pair);
	}
	return interner_add(&writer->label_sets, writer->scratch.bytes, writer->scratch.size);
}

static struct side add_side(struct writer *writer, const struct profile *profile, size_t index)
{
	struct side side = {
		.index = index,
		.profile = profile,
		.location_frames = memory_zeroed(profile->locations.count, sizeof(struct buffer)),
		.sample_stacks = memory_zeroed(profile->samples.count, sizeof(uint32_t)),
		.sample_label_sets = memory_zeroed(profile->samples.count, sizeof(uint32_t)),
	};

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		const struct profile_sample_key *key = profile_sample(profile, id);

		side.sample_stacks[id] = add_stack(writer, &side, key->stack);
		side.sample_label_sets[id] = add_label_set(writer, profile, key->label_set);
	}
	return side;
}

static void side_fini(struct side *side)
{
	for (uint32_t id = 0; id < side->profile->locations.count; id++)
		buffer_fini(&side->location_frames[id]);
	free(side->location_frames);
	free(side->sample_stacks);
	free(side->sample_label_sets);
}

/* Writes a number with five bits a character, lowest first. The last character is from ']' to '|',
 * and those before it are 0-9 and A-V. None of them needs an escape, and a browser parses them
 * faster than JSON's numbers. */
static void pack(struct buffer *out, uint64_t number)
{
	static const char more[] = "0123456789ABCDEFGHIJKLMNOPQRSTUV";

	for (; number >= 32; number >>= 5)
		*buffer_extend(out, 1) = (uint8_t)more[number & 31];
	*buffer_extend(out, 1) = (uint8_t)(']' + number);
}

static void write_field(struct buffer *out, const char *name, uint64_t value)
{
	json_separate(out);
	json_quoted(out, name);
	json_raw(out, ":");
	json_number(out, value);
}

/* Each item of `table` is an array of uint32_t, which is written after its length. */
static void write_lists(struct buffer *out, const char *name, const struct interner *table)
{
	json_separate(out);
	json_quoted(out, name);
	json_raw(out, ":\"");
	pack(out, table->count);
	for (uint32_t id = 0; id < table->count; id++) {
		size_t size;
		const uint32_t *numbers = interner_key(table, id, &size);

		pack(out, size / sizeof *numbers);
		for (size_t i = 0; i < size / sizeof *numbers; i++)
			pack(out, numbers[i]);
	}
	json_raw(out, "\"");
}

static size_t shared_depth(const struct stack *left, const struct stack *right)
{
	size_t depth = 0;

	while (depth < left->depth && depth < right->depth &&
	       left->frames[depth] == right->frames[depth])
		depth++;
	return depth;
}

static int compare_stacks(const void *left_stack, const void *right_stack)
{
	const struct stack *left = left_stack;
	const struct stack *right = right_stack;
	size_t depth = shared_depth(left, right);

	if (depth == left->depth || depth == right->depth)
		return (left->depth > right->depth) - (left->depth < right->depth);
	return left->frames[depth] < right->frames[depth] ? -1 : 1;
}

/* Writes the stacks sorted, so that each can leave out the frames that it shares with the one
 * before. Returns each stack's position in that order, for free(). */
static uint32_t *write_stacks(const struct writer *writer)
{
	uint32_t count = writer->stacks.count;
	AUTO_FREE struct stack *stacks = memory_zeroed(count, sizeof *stacks);
	uint32_t *positions = memory_zeroed(count, sizeof *positions);
	struct buffer *out = writer->out;
	uint64_t total_depth = 0;

	for (uint32_t id = 0; id < count; id++) {
		size_t size;
		const uint32_t *frames = interner_key(&writer->stacks, id, &size);

		stacks[id] = (struct stack){frames, size / sizeof *frames, id};
		total_depth += stacks[id].depth;
	}
	qsort(stacks, count, sizeof *stacks, compare_stacks);

	json_raw(out, ",\"stacks\":\"");
	pack(out, count);
	pack(out, total_depth);
	for (uint32_t at = 0; at < count; at++) {
		const struct stack *stack = &stacks[at];
		size_t shared = at ? shared_depth(stack - 1, stack) : 0;

		positions[stack->id] = at;
		pack(out, shared);
		pack(out, stack->depth - shared);
		for (size_t i = shared; i < stack->depth; i++)
			pack(out, stack->frames[i]);
	}
	json_raw(out, "\"");
	return positions;
}

static void write_parts(const struct writer *writer, const struct side *side,
			const struct activity *activity, const uint32_t *stack_positions)
{
	struct buffer *out = writer->out;

	pack(out, activity->part_count);
	for (size_t i = 0; i < activity->part_count; i++) {
		const struct activity_part *part = &activity->parts[i];
		enum profile_type type = profile_sample(side->profile, part->sample)->type;

		pack(out, stack_positions[side->sample_stacks[part->sample]]);
		pack(out, side->sample_label_sets[part->sample]);
		pack(out, part->thread);
		pack(out, part->bucket);
		for (size_t column = 0; column < writer->columns.count; column++)
			pack(out,
			     writer->columns.items[column]->type == type
				     ? measure_value(writer->columns.items[column], part->values)
				     : 0);
	}
}

/* Writes one part for each sample, with no thread or time. Each value is written as its magnitude,
 * and then its sign. */
static void write_compared_parts(const struct writer *writer, const struct side *side,
				 const uint32_t *stack_positions)
{
	struct buffer *out = writer->out;

	pack(out, side->profile->samples.count);
	for (uint32_t id = 0; id < side->profile->samples.count; id++) {
		pack(out, stack_positions[side->sample_stacks[id]]);
		pack(out, side->sample_label_sets[id]);
		pack(out, 0);
		pack(out, 0);
		for (size_t column = 0; column < writer->difference->column_count; column++) {
			double value = writer->difference->columns[column].values[side->index][id];

			pack(out, (uint64_t)MIN(value < 0 ? -value : value, (double)INT64_MAX));
			pack(out, value < 0);
		}
	}
}

static void write_side(const struct writer *writer, const struct side *side, const char *title,
		       const uint32_t *stack_positions)
{
	const struct profile *profile = side->profile;
	const struct timeline *timeline = profile->timeline;
	struct buffer *out = writer->out;
	struct activity activity;

	activity_init(&activity, profile);
	json_separate(out);
	json_raw(out, "{\"title\":");
	json_quoted(out, title);
	write_field(out, "startNs", profile->start_ns);
	write_field(out, "durationNs", profile->duration_ns);
	write_field(out, "periodNs", profile->period);
	write_field(out, "bucketCount", timeline ? timeline_bucket_count(timeline) : 0);
	write_field(out, "bucketNs", timeline ? timeline->bucket_ns : 0);
	write_field(out, "firstBucketNs",
		    timeline && timeline->cells.count ? timeline->first_ns : 0);
	write_field(out, "cores", timeline ? timeline->cores : 0);
	json_raw(out, ",\"sharedThreads\":[");
	for (uint32_t id = 1; id < activity.thread_count; id++) {
		if (timeline_thread(timeline, id - 1).tid == 0) {
			json_separate(out);
			json_number(out, id);
		}
	}
	json_raw(out, "],\"threads\":[");
	for (uint32_t id = 0; id < activity.thread_count; id++) {
		json_separate(out);
		json_quoted(out, activity.thread_names[id]);
	}
	json_raw(out, "],\"parts\":\"");
	if (writer->difference)
		write_compared_parts(writer, side, stack_positions);
	else
		write_parts(writer, side, &activity, stack_positions);
	json_raw(out, "\"}");
	activity_fini(&activity);
}

static void write_column(struct buffer *out, const char *title, const char *unit, const char *of)
{
	json_separate(out);
	json_raw(out, "{\"name\":");
	json_quoted(out, title);
	json_raw(out, ",\"unit\":");
	json_quoted(out, unit);
	json_raw(out, ",\"of\":");
	json_quoted(out, of);
	json_raw(out, "}");
}

static void write_own_columns(struct writer *writer, unsigned types)
{
	writer->columns = measures_of(types);
	for (size_t i = 0; i < writer->columns.count; i++) {
		const struct measure *column = writer->columns.items[i];

		write_column(writer->out, column->title, column->unit,
			     measure_weight(column->type)->name);
	}
}

/* The script shows no timeline for these. */
static void write_gauges(struct buffer *out)
{
	json_raw(out, "[");
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		if (profile_type_table[type].is_gauge) {
			json_separate(out);
			json_quoted(out, measure_weight(type)->name);
		}
	}
	json_raw(out, "]");
}

static void write_page(const struct page_side *given, size_t count,
		       const struct page_difference *difference, struct buffer *out)
{
	struct writer writer = {.difference = difference, .out = out};
	struct side sides[2];

	if (count == 1)
		function_names_init(&writer.names, given[0].profile);
	else
		function_names_init_pair(&writer.names, given[0].profile, given[1].profile);
	interner_add(&writer.strings, "", 0);
	for (size_t i = 0; i < count; i++)
		sides[i] = add_side(&writer, given[i].profile, i);

	json_raw(out, page_head);
	write_gauges(out);
	json_raw(out, page_middle);
	json_raw(out, "{\"types\":[");
	for (size_t i = 0; difference && i < difference->column_count; i++)
		write_column(out, difference->columns[i].title, difference->columns[i].unit, "");
	if (!difference)
		write_own_columns(&writer, profile_types(given[0].profile));
	json_raw(out, "]");
	write_field(out, "opensWith", difference ? difference->opens_with : 0);
	json_raw(out, ",\"normalized\":");
	json_raw(out, difference && difference->normalized ? "true" : "false");
	json_raw(out, ",\"strings\":[");
	for (uint32_t id = 0; id < writer.strings.count; id++) {
		json_separate(out);
		json_quoted(out, interner_key(&writer.strings, id, NULL));
	}
	json_raw(out, "]");
	write_lists(out, "frames", &writer.frames);
	write_lists(out, "labelSets", &writer.label_sets);

	AUTO_FREE uint32_t *stack_positions = write_stacks(&writer);
	json_raw(out, ",\"sides\":[");
	for (size_t i = 0; i < count; i++) {
		write_side(&writer, &sides[i], given[i].title, stack_positions);
		side_fini(&sides[i]);
	}
	json_raw(out, "]}");
	json_raw(out, page_tail);
	buffer_fini(&writer.scratch);
	interner_fini(&writer.label_sets);
	interner_fini(&writer.stacks);
	interner_fini(&writer.frames);
	interner_fini(&writer.strings);
	function_names_fini(&writer.names);
}

void page_encode(const struct profile *profile, struct buffer *out)
{
	write_page(&(struct page_side){profile, activity_title(profile)}, 1, NULL, out);
}

void page_encode_difference(const struct page_difference *difference, struct buffer *out)
{
	write_page((struct page_side[]){difference->sides[0], difference->sides[1]}, 2, difference,
		   out);
}
