/* All that one process has allocated, by stack alone: tags would have it grow without end. */
#ifndef EXPORTER_AGGREGATE_HISTORY_H
#define EXPORTER_AGGREGATE_HISTORY_H

#include "exporter/aggregate/window.h"

/* Past this size a history takes no new stacks. They show as MARKER_OVERFLOW. */
#define HISTORY_MAX_BYTES ((size_t)8 << 20)

/* Takes an entry of type PROFILE_ALLOC. */
void history_add(struct source_history *history, const struct window_entry *entry);
/* `source` gives the modules and the labels. */
void history_copy(const struct source_history *history, struct source *source,
		  struct window *window);

#endif
