/* Reads and sets the rights of this process's threads. For the helper thread, also in a handler. */
#ifndef COLLECTOR_CONTROL_TASK_RIGHTS_H
#define COLLECTOR_CONTROL_TASK_RIGHTS_H

#include <stdbool.h>
#include <stdint.h>

struct capabilities {
	uint64_t effective;
	uint64_t permitted;
};

/* False only if /proc shows that the caller has no capabilities. Unlike capget, this needs no
 * system call that a filter is likely to forbid. */
bool task_rights_may_have_capabilities(void);
/* A `tid` of 0 is the caller. */
bool task_rights_read_capabilities(uint32_t tid, struct capabilities *capabilities);
/* Sets the caller's capabilities, and clears its inheritable and ambient sets. */
bool task_rights_set_capabilities(struct capabilities capabilities);

/* Whether the caller's real, effective or saved user is root. */
bool task_rights_is_root(void);
/* The caller is not counted. False when /proc can't be read. */
bool task_rights_host_has_one_thread(void);
/* Any thread but the caller and the first; the first if there is none. */
uint32_t task_rights_other_thread(void);

/* Whether some thread of the host has the caller's users, groups, seccomp filters and namespaces.
 * True also when /proc can't be read. */
bool task_rights_match_a_host_thread(void);

#endif
