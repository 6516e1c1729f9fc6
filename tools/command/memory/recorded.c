#include "tools/command/memory/recorded.h"
#include "exporter/base/memory.h"
#include "exporter/capture/chunk.h"
#include "exporter/capture/event_chunk.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/control/json_text.h"
#include "exporter/service/control/memory_report.h"
#include "exporter/source/files/file_source.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct entry {
	uint64_t time_ns;
	struct segment_identity identity;
	struct memory_reading reading;
	uint32_t process;
};

struct process_end {
	uint64_t last_reading_ns;
	uint64_t last_event_ns;
	enum host_ending ending;
};

struct collection {
	const json_t *request;
	bool history;
	struct interner keys; /* a host, and for a history a time: two files may hold one reading */
	struct entry *entries;
	size_t capacity;
	struct interner processes; /* ring ids */
	struct process_end *ends;
	size_t end_capacity;
};

static int collect(struct collection *collection, struct entry *entry)
{
	uint8_t key[SEGMENT_ID_BYTES + sizeof entry->time_ns];
	json_t *host = control_describe_host(&entry->identity);
	bool is_chosen = control_host_is_chosen(collection->request, host);

	json_decref(host);
	if (!is_chosen)
		return 0;
	memcpy(key, entry->identity.id, SEGMENT_ID_BYTES);
	memcpy(key + SEGMENT_ID_BYTES, &entry->time_ns, sizeof entry->time_ns);

	uint32_t id = interner_add(&collection->keys, key,
				   collection->history ? sizeof key : SEGMENT_ID_BYTES);
	if (id == RECORDED_MAX_REPORTS)
		return -E2BIG;
	entry->process = interner_add(&collection->processes, key, SEGMENT_ID_BYTES);
	collection->ends = memory_reserve(collection->ends, &collection->end_capacity,
					  (size_t)entry->process + 1, sizeof *collection->ends);

	struct process_end *end = &collection->ends[entry->process];
	end->last_reading_ns = MAX(end->last_reading_ns, entry->time_ns);
	collection->entries = memory_reserve(collection->entries, &collection->capacity,
					     (size_t)id + 1, sizeof *entry);
	if (collection->entries[id].time_ns <= entry->time_ns)
		collection->entries[id] = *entry;
	return 0;
}

static int read_input(const struct replay_input *input, struct collection *collection,
		      struct error *error)
{
	struct chunk_reader reader = replay_input_reader(input);
	struct cursor payload;
	struct entry entry = {0};
	int result;

	while ((result = chunk_reader_next(&reader)) > 0) {
		if (reader.header.kind != CHUNK_MEMORY ||
		    chunk_reader_unpack(&reader, &payload) < 0 ||
		    !memory_chunk_read(&payload, &entry.identity, &entry.reading))
			continue;
		entry.time_ns = reading_time_ns(&entry.reading);
		result = collect(collection, &entry);
		if (result < 0)
			break;
	}
	chunk_reader_fini(&reader);
	if (result == -E2BIG)
		return error_set(error, result,
				 "there are over %d readings; choose fewer files, or one "
				 "process with --pid",
				 RECORDED_MAX_REPORTS);
	return result < 0 ? replay_input_fail(input, result, error) : 0;
}

/* A process's last reading may be long before its end, which only its samples tell of. */
static bool note_event(void *context, struct sample_decoder *decoder,
		       const struct decoded_event *event)
{
	struct collection *collection = context;
	uint32_t id;

	(void)decoder;
	if (!interner_find(&collection->processes, event->thread->process->identity.id,
			   SEGMENT_ID_BYTES, &id))
		return true;

	struct process_end *end = &collection->ends[id];
	end->last_event_ns = MAX(end->last_event_ns, event->tapped.time_ns);
	if (event->tapped.kind == TAP_END)
		end->ending = event->tapped.ending;
	return true;
}

static json_t *report_of(const struct collection *collection, const struct entry *entry)
{
	const struct process_end *end = &collection->ends[entry->process];
	json_t *report = memory_report(&entry->identity, &entry->reading);

	if (entry->time_ns < end->last_reading_ns)
		return report;
	json_object_set_new(report, "last_seen_unix_ms",
			    json_from_count(MAX(end->last_event_ns, entry->time_ns) / NS_PER_MS));
	if (end->ending == ENDING_KILLED)
		json_object_set_new(report, "killed", json_true());
	return report;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return memcmp(a->identity.id, b->identity.id, SEGMENT_ID_BYTES);
}

int recorded_memory_read(char *const *paths, const json_t *request, bool history, json_t *reports,
			 struct error *error)
{
	struct collection collection = {.request = request, .history = history};
	struct replay_inputs inputs;
	size_t count = 0;

	while (paths[count])
		count++;

	int result = replay_inputs_open(&inputs, paths, count, error);
	for (size_t i = 0; result == 0 && i < inputs.count; i++)
		result = read_input(&inputs.items[i], &collection, error);
	if (result == 0 && collection.entries)
		result = walk_events(
			&inputs, &(struct replay_filter){0}, (struct walk_span){0, UINT64_MAX},
			&(struct walk_visitor){.event = note_event, .context = &collection}, error);
	if (result == 0 && collection.entries) {
		qsort(collection.entries, collection.keys.count, sizeof(struct entry),
		      compare_entries);
		for (size_t i = 0; i < collection.keys.count; i++)
			json_array_append_new(reports,
					      report_of(&collection, &collection.entries[i]));
	}
	replay_inputs_fini(&inputs);
	interner_fini(&collection.keys);
	interner_fini(&collection.processes);
	free(collection.ends);
	free(collection.entries);
	return result;
}
