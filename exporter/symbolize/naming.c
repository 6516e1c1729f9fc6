#include "exporter/symbolize/naming.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/symbolize/allocator_frames.h"
#include "exporter/symbolize/rules/stack_rewriter.h"
#include "shm/ring/tag_bytes.h"

#include <stdlib.h>

#define MAX_INLINE_DEPTH 256
#define NO_ID UINT32_MAX

struct naming {
	const struct window *window;
	struct naming_target *const *targets;
	size_t target_count;
	struct interner frames;                  /* the window's distinct frames */
	uint32_t *locations[NAMING_MAX_TARGETS]; /* by frame id */

	/* The module being named. */
	const struct module *module;
	const uint64_t *module_frames;
	uint32_t mappings[NAMING_MAX_TARGETS];
};

/* The mapping is in the ELF file's addresses, so that all processes and runs agree on it. */
static uint32_t add_mapping(struct profile *profile, const struct module *module)
{
	const struct module_entry *entry = &module->entry;

	if (module_is_generated(module))
		return PROFILE_NO_MAPPING;

	struct profile_mapping mapping = {
		.start = frame_address(entry->start - entry->bias),
		.end = frame_address(entry->start - entry->bias) +
		       frame_address(entry->end - entry->start),
		.is_executable = (entry->flags & MODULE_EXECUTABLE) != 0,
	};
	mapping.path = profile_add_string(profile, module->path);
	mapping.build_id =
		profile_add_string(profile, text_hex(entry->build_id, entry->build_id_bytes).text);
	return profile_add_mapping(profile, &mapping);
}

static uint32_t add_location(struct profile *profile, uint32_t mapping, uint64_t address,
			     const struct symbol_line *lines, size_t line_count)
{
	struct profile_line added[MAX_INLINE_DEPTH];
	size_t count = line_count < MAX_INLINE_DEPTH ? line_count : MAX_INLINE_DEPTH;

	for (size_t i = 0; i < count; i++) {
		/* If some inlined functions are left out, the outermost one still stays. */
		const struct symbol_line *line = &lines[i + 1 == count ? line_count - 1 : i];
		struct profile_function function = {.start_line = line->start_line};

		function.name = profile_add_string(profile, line->function);
		function.system_name = profile_add_string(profile, line->system_name);
		function.file = profile_add_string(profile, line->file);
		added[i] =
			(struct profile_line){profile_add_function(profile, &function), line->line};
	}
	if (mapping == PROFILE_NO_MAPPING || address < profile_mapping(profile, mapping)->start ||
	    address >= profile_mapping(profile, mapping)->end)
		return profile_add_location(profile, PROFILE_NO_MAPPING, 0, added, count);
	return profile_add_location(profile, mapping, address, added, count);
}

static uint32_t frame_id(const struct naming *naming, uint64_t frame)
{
	uint32_t id = 0;

	interner_find(&naming->frames, &frame, sizeof frame, &id);
	return id;
}

static void add_marker(struct naming *naming, uint64_t frame, enum marker marker)
{
	for (size_t i = 0; i < naming->target_count; i++)
		naming->locations[i][frame_id(naming, frame)] =
			profile_add_marker(naming->targets[i]->profile, marker_name(marker));
}

static void add_named_frame(void *context, size_t index, const struct symbol_line *lines,
			    size_t line_count)
{
	struct naming *naming = context;
	uint64_t frame = naming->module_frames[index];
	char name[MODULE_OFFSET_NAME_BYTES];
	struct symbol_line unnamed = {.function = name, .system_name = name, .file = ""};

	if (line_count == 0 && module_is_generated(naming->module)) {
		add_marker(naming, frame, MARKER_UNKNOWN);
		return;
	}
	if (line_count == 0) {
		module_format_offset_name(naming->module->path, frame_address(frame), name);
		lines = &unnamed;
		line_count = 1;
	}
	for (size_t i = 0; i < naming->target_count; i++)
		naming->locations[i][frame_id(naming, frame)] =
			add_location(naming->targets[i]->profile, naming->mappings[i],
				     frame_address(frame), lines, line_count);
}

static void name_module(struct naming *naming, struct symbolizer *symbolizer,
			const uint64_t *frames, size_t count)
{
	struct module *module = module_map_get(&naming->window->modules, frame_module(frames[0]));
	AUTO_FREE uint64_t *addresses = memory_resize(NULL, count, sizeof *addresses);

	for (size_t i = 0; i < count; i++)
		addresses[i] = frame_address(frames[i]);
	for (size_t i = 0; i < naming->target_count; i++)
		naming->mappings[i] = add_mapping(naming->targets[i]->profile, module);
	naming->module = module;
	naming->module_frames = frames;
	symbolizer_resolve(symbolizer, module, addresses, count, add_named_frame, naming);
}

static int compare_frames(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a;
	uint64_t right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static void name_frames(struct naming *naming, struct symbolizer *symbolizer)
{
	size_t count = naming->frames.count;
	AUTO_FREE uint64_t *frames = memory_resize(NULL, count, sizeof *frames);

	for (uint32_t id = 0; id < count; id++)
		frames[id] = *(const uint64_t *)interner_key(&naming->frames, id, NULL);
	qsort(frames, count, sizeof *frames, compare_frames);

	/* Programs come first, since reading a library's debug information may use up the deadline.
	 */
	for (int pass = 0; pass < 2; pass++) {
		for (size_t first = 0, end = 0; first < count; first = end) {
			uint32_t number = frame_module(frames[first]);

			while (end < count && frame_module(frames[end]) == number)
				end++;
			if (number &&
			    (pass == 0) == !!(module_map_get(&naming->window->modules, number)
						      ->entry.flags &
					      MODULE_EXECUTABLE))
				name_module(naming, symbolizer, frames + first, end - first);
		}
	}
	for (size_t i = 0; i < count && frame_module(frames[i]) == 0; i++)
		add_marker(naming, frames[i], (enum marker)frames[i]);
}

static uint32_t add_label_set(struct naming_target *target, const struct window *window,
			      uint32_t window_id)
{
	size_t size;
	const uint8_t *tags = label_table_get(&window->labels, window_id, &size);
	AUTO(buffer) rewritten = {0};

	if (target->rules) {
		rules_rewrite_tags(target->rules, tags, size, &rewritten);
		tags = rewritten.bytes;
		size = rewritten.size;
	}
	if (target->max_bytes)
		tags = label_table_get(&target->labels,
				       label_table_add_by_service(&target->labels, tags, size),
				       &size);
	return profile_add_tags(target->profile, tags, size);
}

size_t naming_target_bytes(const struct naming_target *target)
{
	return target->profile->stacks.memory_bytes + target->profile->samples.memory_bytes +
	       target->heap.sums.keys.memory_bytes;
}

uint32_t naming_target_add(struct naming_target *target, struct sample_key key,
			   struct profile_values values)
{
	if (!profile_type_table[key.type].is_gauge)
		return profile_add_sample(target->profile, key.type, key.stack, key.label_set,
					  values);
	live_heap_add(&target->heap, target->profile, key, values);
	return NO_ID;
}

void naming_target_fini(struct naming_target *target)
{
	profile_free(target->profile);
	label_table_fini(&target->labels);
	live_heap_fini(&target->heap);
	*target = (struct naming_target){0};
}

static bool is_full(const struct naming_target *target)
{
	return target->max_bytes && naming_target_bytes(target) > target->max_bytes;
}

static uint32_t add_stack(const struct naming *naming, size_t target_index,
			  struct stack_rewriter *rewriter, uint32_t window_stack,
			  struct profile_sample_key key)
{
	const struct naming_target *target = naming->targets[target_index];
	struct profile *profile = target->profile;
	uint32_t locations[SEGMENT_MAX_DEPTH + 2];
	size_t size;
	const uint64_t *frames = interner_key(&naming->window->stacks, window_stack, &size);
	size_t count = size / sizeof *frames;
	bool is_marker = count == 1 && frame_module(frames[0]) == 0;

	for (size_t i = 0; i < count; i++)
		locations[i] = naming->locations[target_index][frame_id(naming, frames[i])];
	if (TYPE_BIT(key.type) & TYPES_MEMORY)
		count = allocator_frames_cut(profile, locations, count);
	if (rewriter)
		count = stack_rewriter_apply(rewriter, locations, count);
	if (!is_full(target) || is_marker)
		return profile_add_stack(profile, locations, count);

	uint32_t id;
	if (interner_find(&profile->stacks, locations, count * sizeof *locations, &key.stack) &&
	    interner_find(&profile->samples, &key, sizeof key, &id))
		return key.stack;
	locations[0] = profile_add_marker(profile, marker_name(MARKER_OVERFLOW));
	return profile_add_stack(profile, locations, 1);
}

static void rewrite_labels(const void *rules, const uint8_t *labels, size_t size,
			   struct buffer *out)
{
	rules_rewrite_tags(rules, labels, size, out);
}

void naming_target_add_trace(struct naming_target *target, const struct trace *trace,
			     const uint32_t *samples)
{
	if (trace && target->profile->trace)
		trace_merge(target->profile->trace, trace, 0,
			    (struct trace_changes){samples, target->rules ? rewrite_labels : NULL,
						   target->rules});
}

static void add_samples(const struct naming *naming, size_t target_index)
{
	struct naming_target *target = naming->targets[target_index];
	const struct window *window = naming->window;
	AUTO_FREE uint32_t *label_sets =
		memory_resize(NULL, window->labels.sets.count, sizeof *label_sets);
	AUTO_FREE uint32_t *samples = memory_resize(NULL, window->samples.count, sizeof *samples);
	struct stack_rewriter *rewriter = stack_rewriter_new(target->rules, target->profile);

	for (uint32_t id = 0; id < window->restarted.count; id++)
		live_heap_forget(&target->heap, HOLDER_STOPPED,
				 *(const uint32_t *)interner_key(&window->restarted, id, NULL));
	for (uint32_t id = 0; id < window->labels.sets.count; id++)
		label_sets[id] = NO_ID;
	for (uint32_t id = 0; id < window->samples.count; id++) {
		struct sample_key key =
			*(const struct sample_key *)interner_key(&window->samples, id, NULL);
		uint32_t *label_set = &label_sets[key.label_set];

		if (target->omitted_types & TYPE_BIT(key.type))
			continue;
		if (*label_set == NO_ID)
			*label_set = add_label_set(target, window, key.label_set);
		sampling_table_add(&target->profile->sampling, *label_set,
				   sampling_table_get(&window->sampling, key.label_set));

		key.label_set = *label_set;
		key.stack = add_stack(naming, target_index, rewriter, key.stack,
				      (struct profile_sample_key){0, key.label_set, key.type});
		samples[id] = naming_target_add(target, key, window->values[id]);
	}
	live_heap_end_window(&target->heap);
	if (!(target->omitted_types & TYPE_BIT(PROFILE_WALL)))
		thread_times_merge(&target->profile->thread_times, &window->thread_times, samples);
	if (window->timeline && target->profile->timeline)
		timeline_merge(target->profile->timeline, window->timeline, samples);
	naming_target_add_trace(target, window->trace, samples);
	stack_rewriter_free(rewriter);
}

static void widen_profile(struct profile *profile, const struct window *window)
{
	uint64_t end_ns = profile->start_ns + profile->duration_ns;

	if (profile->start_ns == 0 || profile->start_ns > window->start_ns)
		profile->start_ns = window->start_ns;
	profile->duration_ns =
		(end_ns > window->end_ns ? end_ns : window->end_ns) - profile->start_ns;
	if (window->period_ns)
		profile->period = window->period_ns;
	if (window->heap_interval_bytes)
		profile->heap_interval_bytes = window->heap_interval_bytes;
	profile->types |= window->types;
	profile->has_thread_sanitizer |= window->has_thread_sanitizer;
	profile->cpu_split = (struct cpu_split){
		profile_sum(profile->cpu_split.user_ns, window->cpu_split.user_ns),
		profile_sum(profile->cpu_split.kernel_ns, window->cpu_split.kernel_ns)};
}

void naming_add_window(struct symbolizer *symbolizer, const struct window *window,
		       struct naming_target *const *targets, size_t target_count)
{
	struct naming naming = {.window = window, .targets = targets, .target_count = target_count};

	if (target_count == 0)
		return;
	for (uint32_t stack = 0; stack < window->stacks.count; stack++) {
		size_t size;
		const uint64_t *frames = interner_key(&window->stacks, stack, &size);

		for (size_t i = 0; i < size / sizeof *frames; i++)
			interner_add(&naming.frames, &frames[i], sizeof *frames);
	}
	for (size_t i = 0; i < target_count; i++)
		naming.locations[i] = memory_zeroed(naming.frames.count, sizeof(uint32_t));
	name_frames(&naming, symbolizer);
	for (size_t i = 0; i < target_count; i++) {
		add_samples(&naming, i);
		widen_profile(targets[i]->profile, window);
		free(naming.locations[i]);
	}
	interner_fini(&naming.frames);
}
