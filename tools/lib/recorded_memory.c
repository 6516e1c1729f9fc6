#include "tools/lib/recorded_memory.h"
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
	/* By a host, and for a history a time: two files may hold one reading. */
	MAP(struct entry) entries;
	MAP(struct process_end) ends; /* by ring id */
	bool is_too_large;
};

static void add_reading(void *context, const struct event *event)
{
	struct collection *collection = context;
	const struct segment_identity *identity = event->host->identity;
	uint64_t time_ns = reading_time_ns(event->figures);

	if (collection->is_too_large || !control_host_is_chosen(collection->request, identity))
		return;

	struct process_end *end = map_at(&collection->ends, identity->id, SEGMENT_ID_BYTES);
	uint32_t process = end - collection->ends.items;
	uint64_t key[] = {process, collection->history ? time_ns : 0};
	struct entry *entry = map_at(&collection->entries, key, sizeof key);
	collection->is_too_large = collection->entries.keys.count > RECORDED_MAX_REPORTS;
	end->last_reading_ns = MAX(end->last_reading_ns, time_ns);
	if (entry->time_ns <= time_ns)
		*entry = (struct entry){time_ns, *identity, *event->figures, process};
}

/* A process's last figures may be from long before its end, which only its other events show. */
static void note_event(void *context, const struct event *event)
{
	struct collection *collection = context;
	struct process_end *end =
		map_find(&collection->ends, event->host->identity->id, SEGMENT_ID_BYTES);

	if (!end)
		return;
	end->last_event_ns = MAX(end->last_event_ns, event->time_ns);
	if (event->kind == EVENT_HOST_ENDED)
		end->ending = event->ended.how;
}

static json_t *report_of(const struct collection *collection, const struct entry *entry)
{
	const struct process_end *end = &collection->ends.items[entry->process];
	json_t *report = memory_report(&entry->identity, &entry->reading);

	if (entry->time_ns < end->last_reading_ns)
		return report;
	json_set_count(report, "last_seen_unix_ms",
		       MAX(end->last_event_ns, entry->time_ns) / NS_PER_MS);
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
	if (result == 0 && collection.entries.items)
		result = file_source_emit(&source, ONLY_SINK(&events), error);
	if (result == 0 && collection.entries.items) {
		qsort(collection.entries.items, collection.entries.keys.count, sizeof(struct entry),
		      compare_entries);
		for (size_t i = 0; i < collection.entries.keys.count; i++)
			json_array_append_new(reports,
					      report_of(&collection, &collection.entries.items[i]));
	}
	replay_inputs_fini(&inputs);
	map_fini(&collection.entries);
	map_fini(&collection.ends);
	return result;
}
