/* Remembers which records of which lanes a replay has met, so that each counts once. They come
 * twice when an exporter was restarted in mid-window, and when files overlap, as two snapshots do.
 */
#ifndef EXPORTER_SOURCE_FILES_SEEN_H
#define EXPORTER_SOURCE_FILES_SEEN_H

#include "exporter/base/interner.h"
#include "exporter/model/event.h"

/* All zeros has seen nothing. */
struct seen {
	struct interner processes;
	MAP(struct seen_lane) lanes;
	size_t range_bytes;
	uint64_t last_key;
	struct seen_lane *last_lane;
};

void seen_fini(struct seen *seen);
size_t seen_bytes(const struct seen *seen);
/* Numbers processes from 1, in the order of first sight. */
uint32_t seen_process(struct seen *seen, const uint8_t id[SEGMENT_ID_BYTES]);
/* Notes the event's records, and returns the part of its size that is new. */
struct lane_totals seen_add(struct seen *seen, uint32_t process, const struct event *event);
/* Moves the first run of `rest`'s records that has not been seen into `gap`, and leaves in `rest`
 * what follows. Only `before` and `size` change. False when there is no such run. */
bool seen_take_gap(struct seen *seen, uint32_t process, struct event *rest, struct event *gap);

#endif
