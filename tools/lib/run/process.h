/* Our own descriptors and children. */
#ifndef TOOLS_LIB_RUN_PROCESS_H
#define TOOLS_LIB_RUN_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

/* Keeps our files off the numbers of standard streams that are closed. The command still finds
 * them closed. */
void process_fill_closed_streams(void);
/* Lets go of every inherited descriptor but standard error, so that the other end of a pipe sees
 * it close when the command closes it. */
void process_release_descriptors(void);

/* Children that have not ended, by their numbers in /proc, which may show another PID namespace. */
struct child_list {
	pid_t pids[64];
	size_t count; /* at most the array's size */
};

int process_list_children(struct child_list *children);

#endif
