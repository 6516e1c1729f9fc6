#include "exporter/model/window.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/cpu_mode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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
	return memory_zeroed(1, sizeof(struct window));
}

void window_free(struct window *window)
{
	if (!window)
		return;
	module_map_fini(&window->modules);
	interner_fini(&window->stacks);
	label_table_fini(&window->labels);
	interner_fini(&window->samples);
	map_fini(&window->raw_tags);
	interner_fini(&window->restarted);
	thread_times_fini(&window->thread_times);
	timeline_free(window->timeline);
	trace_free(window->trace);
	free(window->sampling.items);
	free(window->values);
	free(window);
}

size_t window_bytes(const struct window *window)
{
	return window->stacks.memory_bytes + window->samples.memory_bytes +
	       window->values_capacity * sizeof *window->values;
}

bool window_is_empty(const struct window *window)
{
	return window->samples.count == 0 && window->restarted.count == 0;
}

bool window_changes_live_heap(const struct window *window)
{
	return window->sample_types & profile_types_gauges() || window->restarted.count > 0;
}

static uint32_t parse_labels(struct window *window, const struct event *event, uint32_t tid)
{
	const struct segment_identity *identity = event->host->identity;
	AUTO(buffer) labels = {0};
	char value[32];

	if (window->labels_hosts) /* a set that is full takes no new key, so this one goes first */
		label_append_text(&labels, LABEL_HOST, "?");
	host_labels(event->host, tid, event->tags, event->tag_bytes, &labels);
	event_append_cpu_mode(event, &labels);
	if (window->labels_hosts) {
		snprintf(value, sizeof value, "%u %.8s", identity->pid,
			 text_hex(identity->id, 4).text);
		label_append_text(&labels, LABEL_HOST, value);
	}
	return label_table_add(&window->labels, event->host->serial, labels.bytes, labels.size);
}

static uint32_t find_label_set(struct window *window, const struct event *event, uint32_t tid)
{
	struct raw_tags {
		uint64_t host;
		uint32_t tid;
		uint8_t cpu_mode;
		uint8_t tags[RECORD_MAX_BYTES];
	} key;

	key.host = event->host->serial;
	key.tid = tid;
	key.cpu_mode = (uint8_t)event_labelled_cpu_mode(event);
	if (event->tag_bytes)
		memcpy(key.tags, event->tags, event->tag_bytes);
	if (window->raw_tags.keys.memory_bytes > MAX_RAW_TAG_BYTES)
		map_fini(&window->raw_tags);

	uint32_t *set =
		map_at(&window->raw_tags, &key, offsetof(struct raw_tags, tags) + event->tag_bytes);
	if (!*set)
		*set = 1 + parse_labels(window, event, tid);
	return *set - 1;
}

static uint32_t label_set_of(struct window *window, const struct event *event)
{
	uint32_t tid = event->host->identity->flags & SEGMENT_LABEL_THREAD_ID ? event->tid : 0;

	if (tid || event->tag_bytes || event_labelled_cpu_mode(event))
		return find_label_set(window, event, tid);
	if (window->untagged_serial != event->host->serial + 1) {
		window->untagged_serial = event->host->serial + 1;
		window->untagged_label_set = find_label_set(window, event, 0);
	}
	return window->untagged_label_set;
}

/* Only 30 bits of a lineage are used, since journals of version 1 have no more. */
static uint32_t holder_id_of(uint32_t lineage)
{
	return lineage & ~UINT32_C(3);
}

static void set_holder(struct sample_key *key, const struct event *event)
{
	const struct segment_identity *identity = event->host->identity;

	key->holder = event->roles & READING_FINAL ? HOLDER_ENDED : HOLDER_RUNNING;
	key->is_inherited = event_is_inherited(event);
	if (key->is_inherited) {
		memcpy(&key->holder_id, identity->id, sizeof key->holder_id);
	} else if (event->roles & READING_AT_STOP) {
		key->holder = HOLDER_STOPPED;
		key->holder_id = holder_id_of(segment_lineage(identity));
	}
}

/* Returns how many frames it wrote. */
static size_t make_frames(struct window *window, const struct event *event,
			  uint64_t frames[SEGMENT_MAX_DEPTH + 2])
{
	_Static_assert(MARKER_UNKNOWN == 0, "which is what the module map makes of unknown code");
	size_t count = 0;

	if (event->kind != EVENT_SAMPLE) {
		frames[0] = event->kind == EVENT_LOST ? MARKER_LOST : MARKER_UNSAMPLED;
		return 1;
	}

	const struct event_stack *stack = event_stack(event);
	if (stack->flags & RECORD_OWN)
		frames[count++] = MARKER_OWN;
	else if (stack->flags & RECORD_NOT_PROFILED)
		frames[count++] = MARKER_NOT_PROFILED;
	else if (stack->flags & RECORD_UNSAMPLED)
		frames[count++] = MARKER_UNSAMPLED;
	module_map_translate(&window->modules, event->host, stack->frames, stack->depth,
			     frames + count);
	count += stack->depth;
	if (stack->flags & RECORD_TRUNCATED)
		frames[count++] = MARKER_TRUNCATED;
	else if (stack->flags & RECORD_INCOMPLETE)
		frames[count++] = MARKER_INCOMPLETE;
	if (count == 0)
		frames[count++] = MARKER_UNKNOWN;
	return count;
}

static uint32_t find_sample(struct window *window, const struct event *event)
{
	static const uint64_t overflow = MARKER_OVERFLOW;
	uint64_t frames[SEGMENT_MAX_DEPTH + 2];
	size_t stack_bytes = make_frames(window, event, frames) * sizeof *frames;
	bool is_marker = stack_bytes == sizeof *frames && frame_module(frames[0]) == 0;
	struct sample_key key = {.label_set = label_set_of(window, event), .type = event->type};
	struct sampling sampling = {0};
	uint32_t id;

	if (event_is_gauge(event))
		set_holder(&key, event);
	if (is_marker || window_bytes(window) < WINDOW_MAX_BYTES)
		key.stack = interner_add(&window->stacks, frames, stack_bytes);
	else if (!interner_find(&window->stacks, frames, stack_bytes, &key.stack) ||
		 !interner_find(&window->samples, &key, sizeof key, &id))
		key.stack = interner_add(&window->stacks, &overflow, sizeof overflow);
	id = interner_add(&window->samples, &key, sizeof key);
	window->values = memory_reserve(window->values, &window->values_capacity,
					window->samples.count, sizeof *window->values);

	if (profile_type_table[event->type].weighs_bytes)
		sampling.heap_interval_bytes = event->host->identity->heap_interval_bytes;
	else
		sampling.period_ns = event->host->period_ns;
	sampling_table_add(&window->sampling, key.label_set, sampling);
	window->sample_types |= TYPE_BIT(event->type);
	if (event->host->identity->flags & SEGMENT_THREAD_SANITIZER)
		window->has_thread_sanitizer = true;
	return id;
}

static void add_to_split(struct cpu_split *split, enum cpu_mode mode, uint64_t weight_ns)
{
	if (mode == CPU_MODE_USER)
		split->user_ns = profile_sum(split->user_ns, weight_ns);
	else if (mode == CPU_MODE_KERNEL)
		split->kernel_ns = profile_sum(split->kernel_ns, weight_ns);
}

static void add_to_timeline(struct timeline *timeline, uint32_t sample, const struct event *event,
			    struct profile_values values)
{
	const struct segment_identity *identity = event->host->identity;
	bool has_time = event->kind == EVENT_SAMPLE ? event->tid != 0
						    : event->lane == LANE_UNSAMPLED &&
							      identity->flags & SEGMENT_INTERVALS;

	timeline->cores = MAX(timeline->cores, identity->flags >> SEGMENT_CORES_SHIFT);
	if (event->kind == EVENT_LOST && event->lane < SEGMENT_MAX_LANES && !event->before.records)
		timeline->lacks_history = true;
	/* The rest, such as [lost] weight, may be from any time in the run. */
	if (has_time)
		timeline_add_stretch(
			timeline, sample, (struct timeline_thread){identity->pid, event->tid},
			MAX(event->since_ns, identity->start_time_ns), event->time_ns, values);
}

void window_add_to_sample(struct window *window, uint32_t sample, const struct event *event)
{
	struct profile_values values = event_values(event);

	profile_values_add(&window->values[sample], values);
	add_to_split(&window->cpu_split, event_cpu_mode(event), values.weight);
	if (!event_is_inherited(event))
		window->weights[event->type] =
			profile_sum(window->weights[event->type], values.weight);
	if (event->type == PROFILE_WALL && event->tid)
		thread_times_add(
			&window->thread_times,
			(struct thread_time_key){sample, event->host->identity->pid, event->tid},
			values.weight);
	if (window->timeline && !event_is_gauge(event))
		add_to_timeline(window->timeline, sample, event, values);
	if (window->trace)
		trace_add_sample(window->trace, sample, event);
}

/* The new ring takes over the live blocks that the process held when it last stopped. */
static void note_restart(struct window *window, uint32_t lineage)
{
	interner_add(&window->restarted, &lineage, sizeof lineage);
	for (uint32_t id = 0; id < window->samples.count; id++) {
		const struct sample_key *key = interner_key(&window->samples, id, NULL);

		if (key->holder == HOLDER_STOPPED && key->holder_id == lineage)
			window->values[id] = (struct profile_values){0};
	}
}

/* So that a profile has these types even if it gets no sample of them. */
static void note_types(struct window *window, const struct host *host, unsigned types)
{
	window->types |= types;
	if (types & TYPES_MEMORY)
		window->heap_interval_bytes =
			MAX(window->heap_interval_bytes, host->identity->heap_interval_bytes);
}

static void note_state(struct window *window, const struct event *event)
{
	const struct host *host = event->host;

	switch (event->kind) {
	case EVENT_HOST_BEGAN:
		if (host->identity->heap_lineage)
			note_restart(window, holder_id_of(host->identity->heap_lineage));
		break;
	case EVENT_HOST_POLLED:
		note_types(window, host, profile_types_recorded(host->identity->profiles));
		window->period_ns = MAX(window->period_ns, host->period_ns);
		break;
	case EVENT_READING_CAVEAT:
		note_types(window, host, TYPES_MEMORY);
		if (event->before.records & CAVEAT_DUMPED)
			window->unknown_types |= TYPES_MEMORY;
		break;
	case EVENT_READING_END:
		note_types(window, host, TYPES_MEMORY);
		window->known_types |= event->known_types;
		break;
	default:
		break;
	}
}

uint32_t window_add(struct window *window, const struct event *event)
{
	if (!event_has_weight(event)) {
		note_state(window, event);
		if (window->trace)
			trace_add_event(window->trace, event);
		return WINDOW_NO_SAMPLE;
	}
	if (!event->weight && !event_values(event).count)
		return WINDOW_NO_SAMPLE;

	uint32_t sample = find_sample(window, event);
	window_add_to_sample(window, sample, event);
	return sample;
}
