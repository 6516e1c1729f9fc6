#include "exporter/replay/contents.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/capture/dictionary.h"
#include "exporter/capture/event_batch.h"
#include "exporter/model/label_table.h"
#include "exporter/model/module_names.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/replay/names.h"
#include "exporter/sink/span_list.h"
#include "exporter/source/files/file_source.h"
#include "shm/ring/tag_bytes.h"

#include <stdlib.h>

#define MAX_TAG_KEYS 1000
#define MAX_TAG_VALUES 20
#define RECENT_FRAMES 4096

struct totals {
	unsigned types;
	bool has_reading; /* without one, the live heap is unknown */
	/* A count of timer samples leaves out the lost. */
	struct profile_values all[PROFILE_TYPE_COUNT];
	struct profile_values lost[PROFILE_TYPE_COUNT];
	uint64_t unsampled_ns;
};

struct process_facts {
	json_t *json; /* in the list of processes */
	struct totals totals;
};

struct module_facts {
	struct module *module;
	ARRAY(uint64_t); /* its distinct addresses */
};

struct contents {
	struct totals totals;
	json_t *process_list;
	MAP(struct process_facts) processes; /* by ring id */
	json_t *tags;
	uint64_t last_thread;
	struct process_facts *last_process; /* of that thread */
	uint64_t *stack_threads; /* by stack id: 1 + the serial of the last thread that had it */
	MAP(struct module_facts) modules; /* by serial */
	struct interner frames;
	uint64_t recent_frames[RECENT_FRAMES][2]; /* a cache of `frames`, since most repeat */
};

static void add_event(struct totals *totals, const struct event *event)
{
	totals->has_reading |= event->kind == EVENT_READING_END;
	if (!event_has_weight(event) || (event_is_gauge(event) && !(event->roles & READING_FINAL)))
		return;

	struct profile_values values = event_values(event);
	if (event->kind == EVENT_LOST) {
		profile_values_add(&totals->lost[event->type], values);
		if (!profile_type_table[event->type].weighs_bytes)
			values.count = 0;
	}
	if (event->type == PROFILE_CPU && event_is_unsampled(event))
		totals->unsampled_ns = profile_sum(totals->unsampled_ns, values.weight);
	profile_values_add(&totals->all[event->type], values);
}

/* Sets each figure to null. The keys stay, for the scripts that look them up. */
static void set_unknown(json_t *section)
{
	for (void *at = json_object_iter(section); at; at = json_object_iter_next(section, at))
		json_object_iter_set_new(section, at, json_null());
}

static void set_totals(json_t *object, const struct totals *totals)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const struct profile_type_info *info = &profile_type_table[type];
		const char *time_key = type == PROFILE_CPU ? "cpu_ns" : "ns";
		json_t *section = object;

		/* CPU time is at the top level, and always there. */
		if (type != PROFILE_CPU) {
			if (!(totals->types & TYPE_BIT(type)))
				continue;
			section = json_object();
			json_object_set_new(object, info->name, section);
		}
		json_set_count(section, info->weighs_bytes ? "objects" : "samples",
			       totals->all[type].count);
		json_set_count(section, info->weighs_bytes ? "bytes" : time_key,
			       totals->all[type].weight);
		json_set_count(section, info->weighs_bytes ? "lost_objects" : "lost_samples",
			       totals->lost[type].count);
		json_set_count(section, info->weighs_bytes ? "lost_bytes" : "lost_ns",
			       totals->lost[type].weight);
		if (info->is_gauge && !totals->has_reading)
			set_unknown(section);
	}
	json_set_count(object, "unsampled_ns", totals->unsampled_ns);
	json_object_set_new(object, "profiles", json_from_kinds(totals->types));
}

static void note_process(struct contents *contents, const struct event *event)
{
	static const char *const endings[ENDING_COUNT] = {"", "exited", "stopped", "exec",
							  "killed"};
	const struct segment_identity *identity = event->host->identity;
	bool is_new_thread =
		contents->last_thread != event->thread_serial || !contents->last_process;

	if (is_new_thread)
		contents->last_process =
			map_at(&contents->processes, identity->id, SEGMENT_ID_BYTES);

	struct process_facts *facts = contents->last_process;
	if (!facts->json) {
		facts->json = json_pack("{sI so so so sn}", "pid", (json_int_t)identity->pid, "app",
					json_from_text(identity->app), "start_ns",
					json_from_count(identity->start_time_ns), "period_ns",
					json_from_count(event->host->period_ns), "ending");
		json_array_append_new(contents->process_list, facts->json);
	}
	if (is_new_thread) {
		facts->totals.types |= profile_types_recorded(identity->profiles);
		contents->totals.types |= facts->totals.types;
	}
	add_event(&facts->totals, event);
	if (event->kind != EVENT_HOST_ENDED)
		return;
	json_object_set_new(facts->json, "ending", json_string(endings[event->ended.how]));
	if (event->ended.how == ENDING_EXITED)
		json_set_count(facts->json, "exit_status", event->ended.exit_status);
}

static void note_tag(json_t *tags, const char *key, json_t *value)
{
	json_t *known = json_object_get(tags, key);

	if (!known && json_object_size(tags) < MAX_TAG_KEYS) {
		known = json_pack("{s[]sb}", "values", "more", false);
		json_object_set_new(tags, key, known);
	}

	json_t *values = json_object_get(known, "values");
	for (size_t i = 0; i < json_array_size(values); i++)
		if (json_equal(json_array_get(values, i), value))
			return;
	if (json_array_size(values) < MAX_TAG_VALUES)
		json_array_append(values, value);
	else
		json_object_set_new(known, "more", json_true());
}

static void note_tags(struct contents *contents, const struct event *event)
{
	AUTO(buffer) labels = {0};
	struct tag_view tag;

	host_labels(event->host, event->tid, event->tags, event->tag_bytes, &labels);
	for (size_t offset = 0; tag_next(labels.bytes, labels.size, &offset, &tag);) {
		json_auto_t *key = json_from_bytes(tag.key, tag.header.key_bytes);
		json_auto_t *value = json_from_bytes(tag.value, tag.header.value_bytes);

		if (tag.header.key_bytes && tag.header.value_bytes)
			note_tag(contents->tags, json_string_value(key), value);
	}
}

static void note_frame(struct contents *contents, struct module *module, uint64_t address)
{
	uint64_t key[] = {module->serial, address};
	uint64_t *recent = contents->recent_frames[(address ^ address >> 12) % RECENT_FRAMES];

	if (memcmp(recent, key, sizeof key) == 0)
		return;
	memcpy(recent, key, sizeof key);
	if (!interner_add_new(&contents->frames, key, sizeof key))
		return;

	struct module_facts *facts = map_at(&contents->modules, key, sizeof *key);
	facts->module = module;
	*array_append(facts) = address;
}

static void take(void *context, const struct event *event)
{
	struct contents *contents = context;

	add_event(&contents->totals, event);
	note_process(contents, event);
	if (contents->last_thread != event->thread_serial)
		note_tags(contents, event);
	contents->last_thread = event->thread_serial;
	if (event->kind != EVENT_SAMPLE ||
	    contents->stack_threads[event->stack->id] == event->thread_serial + 1)
		return;

	const struct event_stack *stack = event_stack(event);
	contents->stack_threads[stack->id] = stack->is_damaged ? 0 : event->thread_serial + 1;
	for (size_t i = 0; i < stack->depth; i++) {
		struct module *module =
			module_table_get(event->host->modules, frame_module(stack->frames[i]));

		if (module)
			note_frame(contents, module, frame_address(stack->frames[i]));
	}
}

struct name_count {
	const struct module *module;
	uint64_t named;
};

static void count_name(void *context, size_t index, const struct symbol_line *lines, size_t count)
{
	struct name_count *total = context;

	(void)index;
	total->named += count > 0 && !module_is_offset_name(total->module, lines[0].function);
}

static json_t *module_json(struct replay_names *names, const struct module_facts *facts)
{
	static const char *const states[] = {"absent", "different", "found", "none"};
	struct module *module = facts->module;
	struct hex_text build_id =
		text_hex(module->entry.build_id,
			 module_is_generated(module) ? 0 : module->entry.build_id_bytes);
	uint64_t embedded = 0;
	struct name_count total = {.module = module};
	size_t line_count;

	for (size_t i = 0; i < facts->count; i++)
		embedded += stored_names_find(names->stored, module, facts->items[i], NULL,
					      &line_count) >= NAME_FUNCTION;
	symbolizer_resolve(names->symbolizer, module, facts->items, facts->count, count_name,
			   &total);

	json_t *json =
		json_pack("{sossss}", "path", json_from_text(module->path), "build_id",
			  build_id.text, "binary", states[replay_names_find_binary(names, module)]);
	json_set_count(json, "addresses", facts->count);
	json_set_count(json, "named_in_file", embedded);
	json_set_count(json, "named", total.named);
	return json;
}

static json_t *contents_json(const struct settings *settings, struct replay_inputs *inputs,
			     const struct contents *contents)
{
	const struct replay_input *input = inputs->items;
	struct replay_names names;
	json_t *modules = json_array();
	json_t *json = json_pack("{soss}", "path", json_from_text(input->path), "kind",
				 input->is_ring ? "ring" : "capture");

	json_set_count(json, "version", input->version);
	json_set_count(json, "start_ns", input->end_ns ? input->start_ns : 0);
	json_set_count(json, "end_ns", input->end_ns);
	set_totals(json, &contents->totals);
	json_set_count(json, "damaged_bytes", input->damage.bytes);
	json_set_count(json, "damaged_samples", input->damage.samples);
	json_object_set_new(json, "cut_short", json_boolean(input->damage.cut_short));
	for (uint32_t id = 0; id < contents->processes.keys.count; id++)
		set_totals(contents->processes.items[id].json,
			   &contents->processes.items[id].totals);
	json_object_set(json, "processes", contents->process_list);

	replay_names_init(&names, settings, &inputs->names);
	for (uint32_t id = 0; id < contents->modules.keys.count; id++)
		json_array_append_new(modules, module_json(&names, &contents->modules.items[id]));
	replay_names_fini(&names);
	json_object_set_new(json, "modules", modules);
	json_object_set(json, "tags", contents->tags);
	return json;
}

int contents_read(const struct settings *settings, char *path, json_t **out, struct error *error)
{
	struct contents contents = {
		.process_list = json_array(),
		.tags = json_object(),
		.stack_threads = memory_zeroed(DICTIONARY_MAX_IDS, sizeof(uint64_t)),
	};
	struct sink sink = {take, &contents, .kinds = EVENTS_IN_SAMPLE_CHUNKS};
	struct span_list spans = {0};
	struct sink span_sink = span_list_sink(&spans);
	AUTO(sinks) sinks = {0};
	struct replay_inputs inputs;
	int result = replay_inputs_open(&inputs, &path, 1, error);

	sinks_add(&sinks, &sink);
	sinks_add(&sinks, &span_sink);
	if (result == 0)
		result = file_source_emit(&(struct file_source){&inputs, .range = TIME_RANGE_ALL},
					  &sinks, error);
	if (result == 0)
		*out = contents_json(settings, &inputs, &contents);
	if (result == 0 && inputs.has_spans)
		json_object_set_new(*out, "spans", span_list_json(&spans));
	span_list_fini(&spans);
	for (uint32_t id = 0; id < contents.modules.keys.count; id++)
		free(contents.modules.items[id].items);
	map_fini(&contents.modules);
	map_fini(&contents.processes);
	free(contents.stack_threads);
	interner_fini(&contents.frames);
	json_decref(contents.process_list);
	json_decref(contents.tags);
	replay_inputs_fini(&inputs);
	return result;
}
