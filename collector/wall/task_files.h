/* Reads the files in /proc/self/task that describe this process's threads. Helper thread only,
 * unless noted. */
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
	uint64_t waited_ns;  /* total time waiting for a CPU, not counting a wait in progress */
	uint64_t timeslices; /* how often it got a CPU: once after each wait */
};

void task_files_begin(unsigned filter_count);
/* Also called in a forked child. */
void task_files_close(void);
/* Any thread, before the host installs this seccomp filter. If the filter forbids our system calls,
 * no file is read again. */
void task_files_before_filter(const struct sock_fprog *filter);

/* Takes ownership of `fd`, a thread's `syscall` file that the exporter has opened for us. A process
 * that has changed its user may read these files, but not open them. */
void task_files_accept(uint32_t tid, int fd);
/* How many files have been accepted. When it changes, a TASK_HIDDEN thread may have become
 * readable. */
uint64_t task_files_accepted_count(void);

enum task_state task_read_state(uint32_t tid, struct task_position *position);
bool task_read_queueing(uint32_t tid, struct task_queueing *queueing);
/* Writes a NUL-terminated name. Leaves `name` unchanged on failure. */
void task_read_name(uint32_t tid, char name[STACK_THREAD_NAME_BYTES]);

#endif
