/*
 * The descriptors that the helper thread keeps open. Where the kernel allows, the thread has a
 * private table, which the host can't reach and no child inherits. Otherwise they are in the host's
 * table, and the host may close them and reuse their numbers, so each is verified before use. For
 * the helper thread, or for a forked child before it has one.
 */
#ifndef COLLECTOR_BASE_DESCRIPTORS_H
#define COLLECTOR_BASE_DESCRIPTORS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

/* All zeros means no descriptor. */
struct kept_descriptor {
	uint64_t inode;
	int fd;
	bool is_kept;
};

/* Gives the calling thread an empty private table. Can be passed to kernel_allows(). */
bool descriptors_leave_host(void);
/* Safe anywhere. Calls function(argument) on a thread of its own that has an
 * empty private table, and waits for it. The function may only make raw system calls. Returns its
 * result, or -errno. */
int descriptors_run_apart(int (*function)(void *argument), void *argument);
void descriptors_set_private(bool is_private);
bool descriptors_are_private(void);
/* In a forked child. Afterwards descriptor_drop() closes only what the child has really
 * inherited. */
void descriptors_after_fork(void);

/* Takes `fd`. Closes it and returns false if we already keep as many as we may. */
bool descriptor_keep(struct kept_descriptor *kept, int fd);
/* -1 if there is none, or the host has closed it. */
int descriptor_get(struct kept_descriptor *kept);
void descriptor_drop(struct kept_descriptor *kept);

#endif
