#include "tools/lib/recorded_memory.h"
#include "exporter/base/memory.h"
#include "exporter/capture/chunk.h"
#include "exporter/capture/event_batch.h"
#include "exporter/capture/event_chunk.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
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
	bool is_too_large;
};

static void add_reading(void *context, const struct event *event)
{
	struct collection *collection = context;
	const struct segment_identity *identity = event->host->identity;
	uint64_t time_ns = reading_time_ns(event->figures);
	json_t *host = control_describe_host(identity);
	bool is_chosen = control_host_is_chosen(collection->request, host);

	json_decref(host);
	if (!is_chosen || collection->is_too_large)
		return;

	uint32_t process = interner_add(&collection->processes, identity->id, SEGMENT_ID_BYTES);
	uint64_t key[] = {process, collection->history ? time_ns : 0};
	uint32_t id = interner_add(&collection->keys, key, sizeof key);
	collection->is_too_large = id == RECORDED_MAX_REPORTS;
	collection->ends = memory_reserve(collection->ends, &collection->end_capacity,
					  (size_t)process + 1, sizeof *collection->ends);
	collection->ends[process].last_reading_ns =
		MAX(collection->ends[process].last_reading_ns, time_ns);
	collection->entries = memory_reserve(collection->entries, &collection->capacity,
					     (size_t)id + 1, sizeof(struct entry));
	if (collection->entries[id].time_ns <= time_ns)
		collection->entries[id] =
			(struct entry){time_ns, *identity, *event->figures, process};
}

/* A process's last figures may be from long before its end, which only its other events show. */
static void note_event(void *context, const struct event *event)
{
	struct collection *collection = context;
	uint32_t process;

	if (!interner_find(&collection->processes, event->host->identity->id, SEGMENT_ID_BYTES,
			   &process))
		return;

	struct process_end *end = &collection->ends[process];
	end->last_event_ns = MAX(end->last_event_ns, event->time_ns);
	if (event->kind == EVENT_HOST_ENDED)
		end->ending = event->ended.how;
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
	struct sink readings = {add_reading, &collection, .kinds = EVENT_BIT(EVENT_MEMORY_FIGURES)};
	struct sink events = {note_event, &collection, .kinds = EVENTS_IN_SAMPLE_CHUNKS};
	struct replay_inputs inputs;
	struct file_source source = {&inputs, .range = TIME_RANGE_ALL};
	size_t count = 0;

	while (paths[count])
		count++;

	int result = replay_inputs_open(&inputs, paths, count, error);
	if (result == 0)
		result = file_source_emit(&source, ONLY_SINK(&readings), error);
	if (result == 0 && collection.is_too_large)
		result = error_set(
			error, -E2BIG,
			"there are over %d readings; choose fewer files, or one process with --pid",
			RECORDED_MAX_REPORTS);
	if (result == 0 && collection.entries)
		result = file_source_emit(&source, ONLY_SINK(&events), error);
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
