/* The CPU time of the command that `ringprof run` started, with all that descend from it. */
#ifndef EXPORTER_SOURCE_PROC_COMMAND_TREE_H
#define EXPORTER_SOURCE_PROC_COMMAND_TREE_H

#include "exporter/base/memory.h"
#include "exporter/source/proc/process.h"

struct tree_member {
	pid_t pid;
	struct process_usage usage;
};

/* Set the first three, and zero the rest. Free `items`. */
struct command_tree {
	pid_t owner; /* our parent, which adopts the command's orphans */
	pid_t command;
	bool has_descendants; /* false for the command's own process alone */

	/* From the last reading. */
	ARRAY(struct tree_member);
	uint64_t cpu_ns; /* never more than they have used, those that have ended included */
	bool was_read;
	uint64_t start_ticks;          /* the command's */
	uint64_t owners_other_ns;      /* of the children that the owner reaped before we looked */
	bool owner_has_other_children; /* it has children from the shell that exec'd it */
};

/* False when it can't be read: the owner has ended, or /proc is not that of our PID namespace. */
bool command_tree_read(struct command_tree *tree);

#endif
