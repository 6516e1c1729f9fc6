/* The tags that the host sets for the whole process while it runs. */
#ifndef COLLECTOR_TAGS_PROCESS_TAGS_H
#define COLLECTOR_TAGS_PROCESS_TAGS_H

#include "collector/tags/tag_set.h"

/* One caller at a time. */
int process_tags_apply(const struct tag_change *change);

/* Safe in a handler. Until the first change there is nothing to copy. */
bool process_tags_exist(void);
/* Safe in a handler. How many there have been. */
uint64_t process_tags_changes(void);
/* Safe in a handler. Copies at most RINGPROF_TAGS_MAX_BYTES, and returns how many, or -EAGAIN when
 * changes kept overtaking the copy. */
int process_tags_copy(uint8_t *out);

#endif
