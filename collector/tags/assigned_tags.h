/*
 * Tags that one thread assigns to another.
 *
 * They override the process's tags, and the thread's own tags override them. They stay with the
 * thread when it restores a saved set. A key can have several values: the newest counts, and
 * removing it brings back the one before.
 */
#ifndef COLLECTOR_TAGS_ASSIGNED_TAGS_H
#define COLLECTOR_TAGS_ASSIGNED_TAGS_H

#include "collector/tags/tag_set.h"

/* Call the functions that change tags under the collector's lock. */
int assigned_tags_change(uint32_t tid, const struct tag_change *tag, bool adds);
/* For a key that has at most one value: replaces it. A NULL value removes it. */
int assigned_tags_replace(uint32_t tid, const struct tag_change *tag);
void assigned_tags_clear(uint32_t tid);
/* In a forked child. The forking thread keeps its tags under its new id; all others are dropped. */
void assigned_tags_after_fork(uint32_t old_tid, uint32_t new_tid);

/* Safe in a handler. False until the first change, so that callers can skip the copy. */
bool assigned_tags_exist(void);
/* Safe in a handler. A number that grows with each change. */
uint64_t assigned_tags_changes(uint32_t tid);
/* Safe in a handler. As shared_tags_copy(). */
int assigned_tags_copy(uint32_t tid, uint8_t *out);
/* Safe in a handler. The same, but keeps only the entry that names the thread, if there is one. */
int assigned_tags_copy_name(uint32_t tid, uint8_t *out);

#endif
