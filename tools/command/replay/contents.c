#include "tools/command/replay/contents.h"
#include "exporter/base/memory.h"
#include "exporter/replay/names.h"
#include "exporter/service/control/json_text.h"
#include "exporter/source/files/file_source.h"
#include "shm/base/clock.h"
#include "shm/ring/tag_bytes.h"

#include <stdlib.h>

#define MAX_TAG_KEYS 1000
#define MAX_TAG_VALUES 20

struct totals {
	unsigned types;
	bool has_inuse;                                /* without a snapshot it is unknown */
	struct profile_values all[PROFILE_TYPE_COUNT]; /* the counts of times leave out the lost */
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
	struct process_facts *processes; /* by mark */
	size_t process_capacity;
	json_t *tags;
	uint64_t last_thread;
	uint64_t *node_threads; /* whose stack each node last was */
	struct interner module_serials;
	struct module_facts *modules;
	size_t module_capacity;
	struct interner frames;
};

static void add_event(struct totals *totals, const struct decoded_event *event)
{
	const struct tap_event *tapped = &event->tapped;

	struct profile_values values = {tapped->size.records, tapped->booked_weight};

	totals->has_inuse |= tapped->kind == TAP_SNAPSHOT;
	totals->types |= profile_types_recorded(event->thread->process->identity.profiles);
	if (tapped->type == PROFILE_INUSE && !(event->roles & SNAPSHOT_LAST))
		return;
	if (tapped->kind == TAP_LOST) {
		profile_values_add(&totals->lost[tapped->type], values);
		if (!(TYPE_BIT(tapped->type) & TYPES_MEMORY))
			values.count = 0;
	} else if (tapped->kind != TAP_RECORD || event->flags & RECORD_UNSAMPLED) {
		values.count = 0;
		if (tapped->type == PROFILE_CPU &&
		    (tapped->kind != TAP_RECORD || record_is_unsampled(event->flags)))
			totals->unsampled_ns = profile_sum(totals->unsampled_ns, values.weight);
	}
	profile_values_add(&totals->all[tapped->type], values);
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_from_count(count));
}

/* The keys stay, for the scripts that look them up. */
static void set_unknown(json_t *section)
{
	for (void *at = json_object_iter(section); at; at = json_object_iter_next(section, at))
		json_object_iter_set_new(section, at, json_null());
}

static void set_totals(json_t *object, const struct totals *totals)
{
	static const struct {
		const char *section, *count, *weight, *lost_count, *lost_weight;
	} keys[PROFILE_TYPE_COUNT] = {
		[PROFILE_CPU] = {NULL, "samples", "cpu_ns", "lost_samples", "lost_ns"},
		[PROFILE_WALL] = {"wall", "samples", "ns", "lost_samples", "lost_ns"},
		[PROFILE_ALLOC] = {"alloc", "objects", "bytes", "lost_objects", "lost_bytes"},
		[PROFILE_INUSE] = {"inuse", "objects", "bytes", "lost_objects", "lost_bytes"},
	};

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		json_t *section = object;

		if (keys[type].section && !(totals->types & TYPE_BIT(type)))
			continue;
		if (keys[type].section) {
			section = json_object();
			json_object_set_new(object, keys[type].section, section);
		}
		set_count(section, keys[type].count, totals->all[type].count);
		set_count(section, keys[type].weight, totals->all[type].weight);
		set_count(section, keys[type].lost_count, totals->lost[type].count);
		set_count(section, keys[type].lost_weight, totals->lost[type].weight);
		if (type == PROFILE_INUSE && !totals->has_inuse)
			set_unknown(section);
	}
	set_count(object, "unsampled_ns", totals->unsampled_ns);
	json_object_set_new(object, "profiles", json_from_kinds(totals->types));
}

static void note_process(struct contents *contents, const struct decoded_event *event)
{
	static const char *const endings[ENDING_COUNT] = {"", "exited", "stopped", "exec",
							  "killed"};
	const struct decoded_process *process = event->thread->process;

	contents->processes =
		memory_reserve(contents->processes, &contents->process_capacity,
			       (size_t)process->mark + 1, sizeof *contents->processes);

	struct process_facts *facts = &contents->processes[process->mark];
	if (!facts->json) {
		facts->json = json_object();
		json_array_append_new(contents->process_list, facts->json);
		set_count(facts->json, "pid", process->identity.pid);
		json_object_set_new(facts->json, "app", json_from_text(process->identity.app));
		set_count(facts->json, "start_ns", process->identity.start_time_ns);
		set_count(facts->json, "period_ns", process->period_ns);
		json_object_set_new(facts->json, "ending", json_null());
	}
	add_event(&facts->totals, event);
	if (event->tapped.kind != TAP_END)
		return;
	json_object_set_new(facts->json, "ending", json_string(endings[event->tapped.ending]));
	if (event->tapped.ending == ENDING_EXITED)
		set_count(facts->json, "exit_status", event->tapped.exit_status);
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

static void note_tags(struct contents *contents, const struct source *source,
		      const struct decoded_thread *thread)
{
	struct label_buffer labels = {0};
	struct tag_view tag;

	source_labels(source, thread->tid, thread->tags, thread->tag_bytes, &labels);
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

static bool on_event(void *context, struct sample_decoder *decoder,
		     const struct decoded_event *event)
{
	struct contents *contents = context;
	const struct source *source = sample_decoder_source(decoder, event);
	struct reader_record record;

	add_event(&contents->totals, event);
	note_process(contents, event);
	if (contents->last_thread != event->thread->serial)
		note_tags(contents, source, event->thread);
	contents->last_thread = event->thread->serial;
	if (event->tapped.kind != TAP_RECORD ||
	    contents->node_threads[event->node] == event->thread->serial + 1)
		return true;

	bool whole = sample_decoder_record(decoder, event, &record);
	contents->node_threads[event->node] = whole ? event->thread->serial + 1 : 0;
	for (size_t i = 0; i < record.header.frame_count; i++) {
		struct module *module = source_module(source, frame_module(record.frames[i]));

		if (module)
			note_frame(contents, module, frame_address(record.frames[i]));
	}
	return whole;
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
		embedded += stored_names_find(names->book, module, facts->addresses[i], NULL,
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
	for (size_t mark = 0; mark < contents->process_capacity; mark++)
		if (contents->processes[mark].json)
			set_totals(contents->processes[mark].json,
				   &contents->processes[mark].totals);
	json_object_set(json, "processes", contents->process_list);

	replay_names_init(&names, settings, &inputs->book);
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
		.node_threads = memory_zeroed(DICTIONARY_MAX_IDS, sizeof(uint64_t)),
	};
	struct walk_visitor visitor = {.event = on_event, .context = &contents};
	struct replay_inputs inputs;
	int result = replay_inputs_open(&inputs, &path, 1, error);

	if (result == 0)
		result = walk_events(&inputs, &(struct replay_filter){0},
				     (struct walk_span){0, UINT64_MAX}, &visitor, error);
	if (result == 0)
		*out = contents_json(settings, &inputs, &contents);

	for (size_t id = 0; id < contents.module_capacity; id++)
		free(contents.modules[id].addresses);
	free(contents.modules);
	free(contents.processes);
	free(contents.node_threads);
	interner_fini(&contents.module_serials);
	interner_fini(&contents.frames);
	json_decref(contents.process_list);
	json_decref(contents.tags);
	replay_inputs_fini(&inputs);
	return result;
}
