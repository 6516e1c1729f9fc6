/* What /proc says of this process's threads. For the helper thread, unless noted. */
#ifndef COLLECTOR_WALL_TASK_FILES_H
#define COLLECTOR_WALL_TASK_FILES_H

#include "collector/sampling/stack.h"

#include <linux/filter.h>

enum task_state {
	TASK_UNREADABLE,
	TASK_BUSY, /* on a CPU, or waiting for one */
	TASK_BLOCKED,
	TASK_HIDDEN, /* blocked, but we may not read where */
};

/* Where a blocked thread entered the kernel. Zeros when that can't be read. */
struct task_position {
	uint64_t sp;
	uint64_t pc;
};

struct task_queueing {
	uint64_t waited_ns;  /* for a CPU, in all, but for a wait that is not over */
	uint64_t timeslices; /* on a CPU: one after each wait */
};

void task_files_begin(unsigned filter_count);
/* Also in a forked child. */
void task_files_close(void);
/* Any thread. Reads nothing more if this filter, which is about to be installed, is in the way. */
void task_files_before_filter(const struct sock_fprog *filter);

/* Takes a thread's `syscall` file from the exporter. A process that has changed its user may read
 * these files, but not open them. */
void task_files_accept(uint32_t tid, int fd);
/* Changes whenever a thread that was hidden may have come into view. */
uint64_t task_files_accepted_count(void);

enum task_state task_read_state(uint32_t tid, struct task_position *position);
bool task_read_queueing(uint32_t tid, struct task_queueing *queueing);
/* Leaves `name` alone on failure. It ends in a NUL. */
void task_read_name(uint32_t tid, char name[STACK_THREAD_NAME_BYTES]);

#endif
