/* The tags that the host sets for the whole process while it runs. */
#ifndef COLLECTOR_TAGS_PROCESS_TAGS_H
#define COLLECTOR_TAGS_PROCESS_TAGS_H

#include "collector/tags/tag_set.h"

/* One caller at a time. */
int process_tags_apply(const struct tag_change *change);

/* Safe in a handler. False until the first change, so that callers can skip the copy. */
bool process_tags_exist(void);
/* Safe in a handler. The number of changes so far. */
uint64_t process_tags_changes(void);
/* Safe in a handler. Copies at most RINGPROF_TAGS_MAX_BYTES, and returns the size, or -EAGAIN if
 * concurrent changes spoiled every attempt. */
int process_tags_copy(uint8_t *out);

#endif
