#include "exporter/aggregate/history.h"
#include "exporter/base/memory.h"

#include <string.h>

/* A key is a record's flags and then its frames, or this bit and a marker. */
#define MARKED (UINT64_C(1) << 8)

void history_add(struct source_history *history, const struct window_entry *entry)
{
	const struct reader_record *record = entry->record;
	size_t depth = record ? record->header.frame_count : 0;
	uint64_t key[1 + SEGMENT_MAX_DEPTH];
	uint32_t id;

	key[0] = record ? record->header.flags : MARKED | entry->marker;
	if (depth)
		memcpy(key + 1, record->frames, depth * sizeof *key);
	if (record && history->stacks.memory_bytes > HISTORY_MAX_BYTES &&
	    !interner_find(&history->stacks, key, (1 + depth) * sizeof *key, &id)) {
		key[0] = MARKED | MARKER_OVERFLOW;
		depth = 0;
	}
	id = interner_add(&history->stacks, key, (1 + depth) * sizeof *key);
	history->values = memory_reserve(history->values, &history->capacity, (size_t)id + 1,
					 sizeof *history->values);
	profile_values_add(&history->values[id], entry->values);
}

void history_copy(const struct source_history *history, struct source *source,
		  struct window *window)
{
	for (uint32_t id = 0; id < history->stacks.count; id++) {
		struct profile_values values = history->values[id];
		size_t size;
		const uint64_t *key = interner_key(&history->stacks, id, &size);
		struct reader_record record = {
			.header = {.type = RECORD_ALLOC,
				   .flags = (uint8_t)key[0],
				   .frame_count = (uint16_t)(size / sizeof *key - 1)},
			.frames = key + 1,
		};

		if (key[0] & MARKED) {
			window_add_marker(window, source, PROFILE_ALLOC, (uint8_t)key[0], values);
			continue;
		}

		/* A record can't count all the objects, so it stands for the first. */
		uint32_t sample = window_add_record(window, source, &record, values.weight);
		if (values.count > 1)
			window_add_to_sample(window, sample, (struct timeline_thread){0}, 0,
					     (struct profile_values){.count = values.count - 1});
	}
}
