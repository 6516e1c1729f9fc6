#include "tools/command/memory/recorded.h"
#include "exporter/base/memory.h"
#include "exporter/capture/chunk.h"
#include "exporter/capture/memory_chunk.h"
#include "exporter/control/handlers.h"
#include "exporter/control/memory_report.h"
#include "exporter/replay/inputs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct entry {
	uint64_t time_ns;
	struct segment_identity identity;
	struct memory_reading reading;
};

struct collection {
	const json_t *request;
	bool history;
	struct interner keys; /* a host, and for a history a time: two files may hold one reading */
	struct entry *entries;
	size_t capacity;
};

static int collect(struct collection *collection, const struct entry *entry)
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
	collection->entries = memory_reserve(collection->entries, &collection->capacity,
					     (size_t)id + 1, sizeof *entry);
	if (collection->entries[id].time_ns <= entry->time_ns)
		collection->entries[id] = *entry;
	return 0;
}

static int read_input(const struct replay_input *input, struct collection *collection,
		      struct settings_error *error)
{
	struct chunk_reader reader = {.fd = input->fd, .end = input->bytes};
	struct cursor payload;
	struct entry entry;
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
		return settings_fail(error, result,
				     "there are over %d readings; choose fewer files, or one "
				     "process with --pid",
				     RECORDED_MAX_REPORTS);
	return result < 0 ? replay_input_fail(input, result, error) : 0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return memcmp(a->identity.id, b->identity.id, SEGMENT_ID_BYTES);
}

int recorded_memory_read(char *const *paths, const json_t *request, bool history, json_t *reports,
			 struct settings_error *error)
{
	struct collection collection = {.request = request, .history = history};
	struct replay_inputs inputs;
	size_t count = 0;

	while (paths[count])
		count++;

	int result = replay_inputs_open(&inputs, paths, count, error);
	for (size_t i = 0; result == 0 && i < inputs.count; i++)
		result = read_input(&inputs.items[i], &collection, error);
	if (result == 0 && collection.entries) {
		qsort(collection.entries, collection.keys.count, sizeof(struct entry),
		      compare_entries);
		for (size_t i = 0; i < collection.keys.count; i++)
			json_array_append_new(reports,
					      memory_report(&collection.entries[i].identity,
							    &collection.entries[i].reading));
	}
	replay_inputs_fini(&inputs);
	interner_fini(&collection.keys);
	free(collection.entries);
	return result;
}
