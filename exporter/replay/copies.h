/* The captures that a replay writes. */
#ifndef EXPORTER_REPLAY_COPIES_H
#define EXPORTER_REPLAY_COPIES_H

#include "exporter/capture/sample_decoder.h"
#include "exporter/service/captures.h"

/* All zeros is none. */
struct replay_copies {
	struct replay_copy *items;
	size_t count;
};

/* Creates those of `outputs` that are captures. A failure shows at the finish. All is borrowed. */
void replay_copies_open(struct replay_copies *copies, const struct setting_list *outputs,
			struct symbolizer *symbolizer, struct rules *rules);
/* False when the event refers to what damage has taken. */
bool replay_copies_add(struct replay_copies *copies, struct sample_decoder *decoder,
		       const struct decoded_event *event, uint64_t shift_ns);
void replay_copies_add_memory(struct replay_copies *copies, const struct segment_identity *identity,
			      struct memory_reading *reading, uint64_t shift_ns);
/* After a replay's `result` below 0 they are not whole, and are removed, which is no new error. */
int replay_copies_finish(struct replay_copies *copies, int result, bool quiet, struct error *error);

#endif
