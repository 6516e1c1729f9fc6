#include "exporter/replay/contents.h"
#include "exporter/base/memory.h"
#include "exporter/capture/dictionary.h"
#include "exporter/capture/event_batch.h"
#include "exporter/model/label_table.h"
#include "exporter/model/module_names.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/replay/names.h"
#include "exporter/source/files/file_source.h"
#include "shm/ring/tag_bytes.h"

#include <stdlib.h>

#define MAX_TAG_KEYS 1000
#define MAX_TAG_VALUES 20

struct totals {
	unsigned types;
	bool has_reading; /* without one, the live heap is unknown */
	struct profile_values
		all[PROFILE_TYPE_COUNT]; /* a count of timer samples leaves out the lost */
	struct profile_values lost[PROFILE_TYPE_COUNT];
	uint64_t unsampled_ns;
};

struct process_facts {
	json_t *json; /* in the list of processes */
	struct totals totals;
};

struct module_facts {
	struct module *module;
	uint64_t *addresses;
	size_t count;
	size_t capacity;
};

struct contents {
	struct totals totals;
	json_t *process_list;
	struct interner ring_ids;
	struct process_facts *processes; /* by the id in `ring_ids` */
	size_t process_capacity;
	json_t *tags;
	uint64_t last_thread;
	uint32_t last_process;   /* of that thread */
	uint64_t *stack_threads; /* by stack id: 1 + the serial of the last thread that had it */
	struct interner module_serials;
	struct module_facts *modules;
	size_t module_capacity;
	struct interner frames;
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

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_from_count(count));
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
		set_count(section, info->weighs_bytes ? "objects" : "samples",
			  totals->all[type].count);
		set_count(section, info->weighs_bytes ? "bytes" : time_key,
			  totals->all[type].weight);
		set_count(section, info->weighs_bytes ? "lost_objects" : "lost_samples",
			  totals->lost[type].count);
		set_count(section, info->weighs_bytes ? "lost_bytes" : "lost_ns",
			  totals->lost[type].weight);
		if (info->is_gauge && !totals->has_reading)
			set_unknown(section);
	}
	set_count(object, "unsampled_ns", totals->unsampled_ns);
	json_object_set_new(object, "profiles", json_from_kinds(totals->types));
}

static void note_process(struct contents *contents, const struct event *event)
{
	static const char *const endings[ENDING_COUNT] = {"", "exited", "stopped", "exec",
							  "killed"};
	const struct segment_identity *identity = event->host->identity;
	bool is_new_thread =
		contents->last_thread != event->thread_serial || !contents->ring_ids.count;

	if (is_new_thread)
		contents->last_process =
			interner_add(&contents->ring_ids, identity->id, SEGMENT_ID_BYTES);

	uint32_t id = contents->last_process;

	contents->processes = memory_reserve(contents->processes, &contents->process_capacity,
					     (size_t)id + 1, sizeof *contents->processes);

	struct process_facts *facts = &contents->processes[id];
	if (!facts->json) {
		facts->json = json_object();
		json_array_append_new(contents->process_list, facts->json);
		set_count(facts->json, "pid", identity->pid);
		json_object_set_new(facts->json, "app", json_from_text(identity->app));
		set_count(facts->json, "start_ns", identity->start_time_ns);
		set_count(facts->json, "period_ns", event->host->period_ns);
		json_object_set_new(facts->json, "ending", json_null());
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
		set_count(facts->json, "exit_status", event->ended.exit_status);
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
	struct label_buffer labels = {0};
	struct tag_view tag;

	host_labels(event->host, event->tid, event->tags, event->tag_bytes, &labels);
	for (size_t offset = 0; tag_next(labels.bytes, labels.size, &offset, &tag);) {
		json_t *key = json_from_bytes(tag.key, tag.header.key_bytes);
		json_t *value = json_from_bytes(tag.value, tag.header.value_bytes);

		if (tag.header.key_bytes && tag.header.value_bytes)
			note_tag(contents->tags, json_string_value(key), value);
		json_decref(key);
		json_decref(value);
	}
	free(labels.bytes);
}

static void note_frame(struct contents *contents, struct module *module, uint64_t address)
{
	uint64_t key[] = {module->serial, address};
	uint32_t known = contents->frames.count;

	if (interner_add(&contents->frames, key, sizeof key) != known)
		return;

	uint32_t id = interner_add(&contents->module_serials, key, sizeof *key);
	contents->modules = memory_reserve(contents->modules, &contents->module_capacity,
					   (size_t)id + 1, sizeof *contents->modules);

	struct module_facts *facts = &contents->modules[id];
	facts->module = module;
	facts->addresses = memory_reserve(facts->addresses, &facts->capacity, facts->count + 1,
					  sizeof address);
	facts->addresses[facts->count++] = address;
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
	char build_id[2 * MODULE_BUILD_ID_BYTES + 1] = "";
	uint64_t embedded = 0;
	struct name_count total = {.module = module};
	size_t line_count;

	for (size_t i = 0; !module_is_generated(module) && i < module->entry.build_id_bytes; i++)
		snprintf(build_id + 2 * i, 3, "%02x", module->entry.build_id[i]);
	for (size_t i = 0; i < facts->count; i++)
		embedded += stored_names_find(names->stored, module, facts->addresses[i], NULL,
					      &line_count) >= NAME_FUNCTION;
	symbolizer_resolve(names->symbolizer, module, facts->addresses, facts->count, count_name,
			   &total);

	json_t *json =
		json_pack("{sossss}", "path", json_from_text(module->path), "build_id", build_id,
			  "binary", states[replay_names_find_binary(names, module)]);
	set_count(json, "addresses", facts->count);
	set_count(json, "named_in_file", embedded);
	set_count(json, "named", total.named);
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

	set_count(json, "version", input->version);
	set_count(json, "start_ns", input->end_ns ? input->start_ns : 0);
	set_count(json, "end_ns", input->end_ns);
	set_totals(json, &contents->totals);
	set_count(json, "damaged_bytes", input->damage.bytes);
	set_count(json, "damaged_samples", input->damage.samples);
	json_object_set_new(json, "cut_short", json_boolean(input->damage.cut_short));
	for (uint32_t id = 0; id < contents->ring_ids.count; id++)
		set_totals(contents->processes[id].json, &contents->processes[id].totals);
	json_object_set(json, "processes", contents->process_list);

	replay_names_init(&names, settings, &inputs->names);
	for (uint32_t id = 0; id < contents->module_serials.count; id++)
		json_array_append_new(modules, module_json(&names, &contents->modules[id]));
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
	struct replay_inputs inputs;
	int result = replay_inputs_open(&inputs, &path, 1, error);

	if (result == 0)
		result = file_source_emit(&(struct file_source){&inputs, .range = TIME_RANGE_ALL},
					  ONLY_SINK(&sink), error);
	if (result == 0)
		*out = contents_json(settings, &inputs, &contents);

	for (size_t id = 0; id < contents.module_capacity; id++)
		free(contents.modules[id].addresses);
	free(contents.modules);
	free(contents.processes);
	free(contents.stack_threads);
	interner_fini(&contents.module_serials);
	interner_fini(&contents.frames);
	interner_fini(&contents.ring_ids);
	json_decref(contents.process_list);
	json_decref(contents.tags);
	replay_inputs_fini(&inputs);
	return result;
}
