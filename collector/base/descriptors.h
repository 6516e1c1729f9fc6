/*
 * The descriptors that the helper thread keeps. Where the kernel allows, the thread has a table of
 * its own, which the host can't reach and no child inherits. Otherwise they lie among the host's,
 * which may close them and reuse their numbers, so each is recognised before it is used.
 * For the helper thread, or for a forked child before it has one.
 */
#ifndef COLLECTOR_BASE_DESCRIPTORS_H
#define COLLECTOR_BASE_DESCRIPTORS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

/* All zeros holds nothing. */
struct kept_descriptor {
	uint64_t inode;
	int fd;
	bool is_kept;
};

/* Gives the calling thread an empty table. Fit for kernel_allows(). */
bool descriptors_leave_host(void);
void descriptors_set_private(bool is_private);
bool descriptors_are_private(void);
/* In a forked child: dropping then closes only what the child has really inherited. */
void descriptors_after_fork(void);

/* Takes `fd`. False, with `fd` closed, when we have our share already. */
bool descriptor_keep(struct kept_descriptor *kept, int fd);
/* -1 when there is none, or no longer. */
int descriptor_get(struct kept_descriptor *kept);
void descriptor_drop(struct kept_descriptor *kept);

#endif
