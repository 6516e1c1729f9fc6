/* Manages this process's own descriptors and variables, and lists its children. */
#ifndef TOOLS_LIB_RUN_PROCESS_H
#define TOOLS_LIB_RUN_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

/* Closes every inherited descriptor but standard error, so that the other end of a pipe sees
 * it close when the command closes it. */
void process_release_descriptors(void);

/* Children that have not ended, by their PIDs in /proc, which may belong to another PID namespace.
 */
struct child_list {
	pid_t pids[64];
	size_t count; /* at most the array's size */
};

int process_list_children(struct child_list *children);

enum list_end {
	AT_FRONT,
	AT_BACK,
};

/* Adds an item to a variable that holds a list, such as PYTHONPATH. */
int variable_add(const char *variable, const char *item, const char *separator, enum list_end end);

#endif
