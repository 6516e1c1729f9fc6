#include "exporter/model/window.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MODULES UINT16_MAX
#define MAX_RAW_TAG_BYTES ((size_t)2 << 20)

const char *marker_name(enum marker marker)
{
	static const char *const names[MARKER_COUNT] = {
		[MARKER_UNKNOWN] = "[unknown]",
		[MARKER_TRUNCATED] = "[truncated]",
		[MARKER_INCOMPLETE] = "[incomplete]",
		[MARKER_UNSAMPLED] = "[unsampled]",
		[MARKER_LOST] = "[lost]",
		[MARKER_OVERFLOW] = "[overflow]",
		[MARKER_OWN] = "[ringprof]",
		[MARKER_NOT_PROFILED] = "[not profiled]",
	};

	return names[marker];
}

struct window *window_new(void)
{
	static _Atomic uint64_t last_serial;
	struct window *window = memory_zeroed(1, sizeof *window);

	window->serial = atomic_fetch_add(&last_serial, 1) + 1;
	return window;
}

void window_free(struct window *window)
{
	if (!window)
		return;
	for (uint32_t number = 1; number <= window->modules.count; number++)
		module_release(window_module(window, number));
	interner_fini(&window->modules);
	interner_fini(&window->stacks);
	label_table_fini(&window->labels);
	interner_fini(&window->samples);
	interner_fini(&window->raw_tags);
	interner_fini(&window->restarted);
	timeline_free(window->timeline);
	free(window->sampling.by_label_set);
	free(window->values);
	free(window->raw_tag_label_sets);
	free(window);
}

struct module *window_module(const struct window *window, uint32_t number)
{
	return *(struct module *const *)interner_key(&window->modules, number - 1, NULL);
}

size_t window_bytes(const struct window *window)
{
	return window->stacks.memory_bytes + window->samples.memory_bytes +
	       window->values_capacity * sizeof *window->values;
}

/* Makes one of a source's modules one of the window's. False when the window has no room. */
static bool adopt_module(struct window *window, struct source_module *slot)
{
	uint32_t count = window->modules.count;

	if (count == MAX_MODULES)
		return false;

	uint32_t index = interner_add(&window->modules, &slot->module, sizeof(struct module *));
	if (index == count)
		module_retain(slot->module);
	slot->window_serial = window->serial;
	slot->window_index = index;
	return true;
}

static uint64_t translate_frame(struct window *window, struct source *source, uint64_t frame)
{
	struct source_module *slot = source_find_module(source, frame_module(frame));

	if (!slot || (slot->window_serial != window->serial && !adopt_module(window, slot)))
		return MARKER_UNKNOWN;
	return frame_make(slot->window_index + 1, frame_address(frame) - slot->bias);
}

static uint32_t parse_labels(struct window *window, const struct source *source, uint32_t tid,
			     const uint8_t *tags, size_t tag_bytes)
{
	struct label_buffer labels = {0};

	source_labels(source, tid, tags, tag_bytes, &labels);
	uint32_t id = label_table_add(&window->labels, source->serial, labels.bytes, labels.size);
	free(labels.bytes);
	return id;
}

static uint32_t untagged_label_set(struct window *window, struct source *source)
{
	if (source->untagged_window_serial != window->serial) {
		source->untagged_window_serial = window->serial;
		source->untagged_label_set = parse_labels(window, source, 0, NULL, 0);
	}
	return source->untagged_label_set;
}

static uint32_t record_label_set(struct window *window, struct source *source,
				 const struct reader_record *record)
{
	uint32_t tid = source->identity->flags & SEGMENT_LABEL_THREAD_ID ? record->header.tid : 0;
	size_t tag_bytes = record->header.tag_bytes;
	struct raw_tags {
		uint64_t source;
		uint32_t tid;
		uint8_t tags[RECORD_MAX_BYTES];
	} key;

	if (tid == 0 && tag_bytes == 0)
		return untagged_label_set(window, source);
	key.source = source->serial;
	key.tid = tid;
	if (tag_bytes)
		memcpy(key.tags, record->tags, tag_bytes);
	if (window->raw_tags.memory_bytes > MAX_RAW_TAG_BYTES)
		interner_fini(&window->raw_tags);

	uint32_t count = window->raw_tags.count;
	uint32_t id =
		interner_add(&window->raw_tags, &key, offsetof(struct raw_tags, tags) + tag_bytes);
	if (id == count) {
		window->raw_tag_label_sets =
			memory_reserve(window->raw_tag_label_sets, &window->raw_tag_capacity,
				       (size_t)count + 1, sizeof(uint32_t));
		window->raw_tag_label_sets[id] =
			parse_labels(window, source, tid, record->tags, tag_bytes);
	}
	return window->raw_tag_label_sets[id];
}

static void add_values(struct window *window, uint32_t id, struct profile_values values)
{
	static const struct profile_sample_key any_of_cpu = {.type = PROFILE_CPU};
	/* Reading the key is a cache miss, which would take a third of a long replay. */
	const struct profile_sample_key *key =
		!window->has_more_than_cpu ? &any_of_cpu : interner_key(&window->samples, id, NULL);

	profile_values_add(&window->values[id], values);
	if (!(key->heir & HEIR_OF_FORK))
		window->weights[key->type] = profile_sum(window->weights[key->type], values.weight);
}

static struct sampling sampling_of(const struct source *source, enum profile_type type)
{
	if (TYPE_BIT(type) & TYPES_MEMORY)
		return (struct sampling){.heap_interval_bytes =
						 source->identity->heap_interval_bytes};
	return (struct sampling){.period_ns = source->period_ns};
}

static uint32_t add_sample(struct window *window, const struct source *source,
			   const uint64_t *frames, size_t frame_count,
			   struct profile_sample_key key, struct profile_values values)
{
	static const uint64_t overflow = MARKER_OVERFLOW;
	size_t stack_bytes = frame_count * sizeof *frames;
	bool is_marker = frame_count == 1 && frame_module(frames[0]) == 0;
	uint32_t id;

	if (is_marker || window_bytes(window) < WINDOW_MAX_BYTES)
		key.stack = interner_add(&window->stacks, frames, stack_bytes);
	else if (!interner_find(&window->stacks, frames, stack_bytes, &key.stack) ||
		 !interner_find(&window->samples, &key, sizeof key, &id))
		key.stack = interner_add(&window->stacks, &overflow, sizeof overflow);

	id = interner_add(&window->samples, &key, sizeof key);
	window->values = memory_reserve(window->values, &window->values_capacity,
					window->samples.count, sizeof *window->values);
	window->has_thread_sanitizer |= (source->identity->flags & SEGMENT_THREAD_SANITIZER) != 0;
	window->has_more_than_cpu |= key.type != PROFILE_CPU;
	sampling_table_add(&window->sampling, key.label_set, sampling_of(source, key.type));
	add_values(window, id, values);
	return id;
}

/* Time that is no thread's, such as our own thread's, stays out as the markers do. */
static void add_to_timeline(struct window *window, uint32_t sample, struct timeline_thread thread,
			    uint64_t time_ns, struct profile_values values)
{
	if (window->timeline && thread.tid)
		timeline_add(window->timeline, sample, thread, time_ns, values);
}

static void tell_observer(const struct window *window, struct source *source,
			  struct window_entry entry)
{
	if (window->observer)
		window->observer->observe(window->observer->context, source, &entry);
}

static uint32_t heir_of_stop(const struct source *source)
{
	return heir_make(HEIR_OF_STOP, segment_lineage(source->identity));
}

static uint32_t heir_of(const struct source *source, enum profile_type type, uint8_t flags)
{
	uint32_t ring;

	if (type != PROFILE_INUSE)
		return 0;
	if (!(flags & RECORD_INHERITED))
		return source->has_stopped ? heir_of_stop(source) : 0;
	memcpy(&ring, source->identity->id, sizeof ring);
	return heir_make(HEIR_OF_FORK, ring);
}

static void void_samples(const struct interner *heirs, const struct interner *samples,
			 struct profile_values *values)
{
	for (uint32_t id = 0; heirs->count && id < samples->count; id++) {
		const struct profile_sample_key *key = interner_key(samples, id, NULL);

		if (key->heir && interner_find(heirs, &key->heir, sizeof key->heir, &(uint32_t){0}))
			values[id] = (struct profile_values){0};
	}
}

void window_note_restart(struct window *window, const struct source *source)
{
	uint32_t heir = heir_of_stop(source);
	struct interner only = {0};

	interner_add(&window->restarted, &heir, sizeof heir);
	interner_add(&only, &heir, sizeof heir);
	void_samples(&only, &window->samples, window->values);
	interner_fini(&only);
}

void window_void_restarted(const struct window *window, struct profile *profile)
{
	void_samples(&window->restarted, &profile->samples, profile->values);
}

bool window_has_inuse(const struct window *window)
{
	for (uint32_t id = 0; window->types & TYPES_MEMORY && id < window->samples.count; id++)
		if (((const struct profile_sample_key *)interner_key(&window->samples, id, NULL))
			    ->type == PROFILE_INUSE)
			return true;
	return window->restarted.count > 0;
}

uint32_t window_add_record(struct window *window, struct source *source,
			   const struct reader_record *record, uint64_t weight)
{
	uint8_t flags = record->header.flags;
	enum profile_type type = profile_type_of_record(record->header.type);
	struct profile_values values = {
		flags & RECORD_UNSAMPLED ? 0 : (uint64_t)record->header.extra_count + 1, weight};
	uint64_t frames[SEGMENT_MAX_DEPTH + 2];
	size_t count = 0;

	if (values.count == 0 && weight == 0)
		return WINDOW_NO_SAMPLE;
	if (flags & RECORD_OWN)
		frames[count++] = MARKER_OWN;
	else if (flags & RECORD_NOT_PROFILED)
		frames[count++] = MARKER_NOT_PROFILED;
	else if (flags & RECORD_UNSAMPLED)
		frames[count++] = MARKER_UNSAMPLED;
	for (size_t i = 0; i < record->header.frame_count; i++)
		frames[count++] = translate_frame(window, source, record->frames[i]);
	if (flags & RECORD_TRUNCATED)
		frames[count++] = MARKER_TRUNCATED;
	else if (flags & RECORD_INCOMPLETE)
		frames[count++] = MARKER_INCOMPLETE;
	if (count == 0)
		frames[count++] = MARKER_UNKNOWN;

	struct profile_sample_key key = {.label_set = record_label_set(window, source, record),
					 .type = type,
					 .heir = heir_of(source, type, flags)};
	uint32_t sample = add_sample(window, source, frames, count, key, values);
	if (type != PROFILE_INUSE)
		add_to_timeline(window, sample,
				(struct timeline_thread){source->identity->pid, record->header.tid},
				record->header.time_ns, values);
	tell_observer(window, source,
		      (struct window_entry){.record = record, .type = type, .values = values});
	return sample;
}

void window_add_to_sample(struct window *window, uint32_t sample, struct timeline_thread thread,
			  uint64_t time_ns, struct profile_values values)
{
	add_values(window, sample, values);
	add_to_timeline(window, sample, thread, time_ns, values);
}

void window_add_marker(struct window *window, struct source *source, enum profile_type type,
		       enum marker marker, struct profile_values values)
{
	uint64_t frame = marker;

	if (!values.count && !values.weight)
		return;
	add_sample(window, source, &frame, 1,
		   (struct profile_sample_key){.label_set = untagged_label_set(window, source),
					       .type = type,
					       .heir = heir_of(source, type, 0)},
		   values);
	tell_observer(window, source,
		      (struct window_entry){.type = type, .marker = marker, .values = values});
}
