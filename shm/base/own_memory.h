/*
 * Maps all the memory that the collector uses in its host. Async-signal-safe and lock-free, and
 * leaves errno alone.
 *
 * A region maps only the part that is in use, and grows in place by mremap. That needs no
 * descriptor and no further mapping, and pointers into the region stay valid. To have room to grow,
 * each region gets a slot: a range of addresses far below those that the kernel is handing out,
 * with unmapped gaps between slots. Where that does not work, as under valgrind, a region is mapped
 * whole.
 *
 * The host's mlockall(MCL_FUTURE) does not lock any of this memory. Requests are refused when one
 * of the host's limits is near. Errors are -errno or a negated enum memory_limit.
 */
#ifndef SHM_BASE_OWN_MEMORY_H
#define SHM_BASE_OWN_MEMORY_H

#include "shm/base/memory_limits.h"

#include <stdatomic.h>
#include <stdint.h>

/* Regions grow by multiples of the largest page. */
#define OWN_MEMORY_STEP_BYTES 65536U

struct own_region {
	uint8_t *start;
	size_t capacity_bytes;
	_Atomic size_t mapped_bytes;

	/* Private to own_memory.c. */
	_Atomic size_t goal_bytes; /* the size that the latest attempt to grow aimed for */
	uintptr_t slot;            /* the start of its address range; reused after a free */
	size_t slot_bytes;
	bool is_shared;
	bool is_per_thread;
	_Atomic int state;
};

struct own_region_plan {
	size_t capacity_bytes;
	size_t first_bytes;    /* how much to map right away; at least one page */
	size_t fallback_bytes; /* a smaller capacity for when it must be mapped whole, or 0 */
	bool is_per_thread;    /* see struct memory_request */
	/* If set, the region maps part of the file `fd`, and a forked child does not inherit it.
	 * Otherwise it is private, zeroed memory. */
	bool is_shared;
	int fd;
	uint64_t file_off; /* a multiple of OWN_MEMORY_STEP_BYTES */
};

int own_region_new(const struct own_region_plan *plan, struct own_region **out);
/* Accepts NULL. Nobody may be using or growing it. */
void own_region_free(struct own_region *region);
/* Makes sure that the first `bytes` are mapped. -ENOSPC past its capacity. */
int own_region_grow(struct own_region *region, size_t bytes);

/* Maps private, zeroed memory of a fixed size, which becomes resident only as it is touched.
 * Returns NULL when refused. */
void *own_memory_map(size_t size);
/* Takes what own_memory_map() returned, or NULL. */
void own_memory_unmap(void *start);

/* Visits the mapped part of each region. */
void own_memory_list(void (*visit)(void *context, uintptr_t start, size_t size), void *context);
/* The listener is called for each refusal, on the thread that made the request, which may be in a
 * signal handler. */
void own_memory_on_refusal(void (*listener)(int error));
/* In a forked child: forgets the shared regions. */
void own_memory_after_fork(void);

#endif
