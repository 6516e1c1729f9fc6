/*
 * Whether the collector's state belongs to the calling process. It doesn't in a child made by
 * vfork, _Fork or clone, which run no fork handlers: the ring isn't mapped there, or isn't the
 * child's, and the lock may be held by a thread that no longer exists. Safe anywhere.
 */
#ifndef COLLECTOR_BASE_PROCESS_H
#define COLLECTOR_BASE_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

/* At load, unless RINGPROF_ENABLED turns us off, and in each forked child. */
void process_claim(void);
bool process_is_ours(void);
/* Points to a word that is 0 in a forked child, or is NULL if the kernel can't wipe one. */
extern const uint32_t *process_wiped_pid;

/* Like process_is_ours(), but also true in a vfork child, and with no system call from Linux 4.14
 * on. */
static inline bool process_has_our_mappings(void)
{
	return __builtin_expect(process_wiped_pid != 0, 1) ? *process_wiped_pid != 0
							   : process_is_ours();
}
/* From now on process_is_ours() is false here and in every child, and makes no system call. */
void process_disown(void);
bool process_is_disowned(void);

#endif
