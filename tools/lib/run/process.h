/* Manages this process's own descriptors, and lists its children. */
#ifndef TOOLS_LIB_RUN_PROCESS_H
#define TOOLS_LIB_RUN_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

/* Opens /dev/null on each closed standard stream, so that none of our files gets its number. These
 * are close-on-exec, so the command still finds the streams closed. */
void process_fill_closed_streams(void);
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

#endif
