/* One process's memory figures at one moment. Rings and captures store these enums' values, so
 * never renumber them. */
#ifndef SHM_MEMORY_READING_H
#define SHM_MEMORY_READING_H

#include <stdbool.h>
#include <stdint.h>

enum memory_group {
	MEMORY_ALLOCATOR,
	MEMORY_PROCESS,
	MEMORY_CGROUP,
	MEMORY_HEAP, /* from the heap profile; the exporter adds it */
	MEMORY_GROUP_COUNT,
};

/* Bytes, unless said otherwise. */
enum allocator_figure {
	ALLOCATOR_ALLOCATED,
	ALLOCATOR_ACTIVE,
	ALLOCATOR_RESIDENT,
	ALLOCATOR_MAPPED,
	ALLOCATOR_RETAINED,
	ALLOCATOR_METADATA,
	ALLOCATOR_COMMITTED,
	ALLOCATOR_STRUCTURES, /* a count of arenas */
	ALLOCATOR_GLIBC_MAX,
	ALLOCATOR_GLIBC_CURRENT,
	ALLOCATOR_GLIBC_HEAPS, /* a count */
	ALLOCATOR_GLIBC_FREE,
	ALLOCATOR_GLIBC_MMAPPED,
	ALLOCATOR_PEAK_COMMITTED,
};

enum process_figure {
	PROCESS_SIZE,
	PROCESS_RSS,
	PROCESS_PSS,
	PROCESS_PSS_DIRTY,
	PROCESS_SHARED_CLEAN,
	PROCESS_SHARED_DIRTY,
	PROCESS_SHARED_HUGETLB,
	PROCESS_PRIVATE_CLEAN,
	PROCESS_PRIVATE_DIRTY,
	PROCESS_PRIVATE_HUGETLB,
	PROCESS_REFERENCED,
	PROCESS_ANONYMOUS,
	PROCESS_LAZY_FREE,
	PROCESS_ANON_HUGE_PAGES,
	PROCESS_SHMEM_HUGE_PAGES,
	PROCESS_SHMEM_PMD_MAPPED,
	PROCESS_FILE_PMD_MAPPED,
	PROCESS_SWAP,
	PROCESS_SWAP_PSS,
	PROCESS_LOCKED,
	PROCESS_PSS_ANON,
	PROCESS_PSS_FILE,
	PROCESS_PSS_SHMEM,
	PROCESS_PEAK_RSS,
};

enum cgroup_figure {
	CGROUP_USAGE,
	CGROUP_WORKING_SET,
	CGROUP_LIMIT,       /* the lowest, of this cgroup and those above it */
	CGROUP_LIMIT_USAGE, /* of the cgroup that has that limit */
	CGROUP_HIGH,
	CGROUP_PEAK,
	CGROUP_SWAP,
	CGROUP_ANON,
	CGROUP_FILE,
	CGROUP_ACTIVE_ANON,
	CGROUP_INACTIVE_ANON,
	CGROUP_ACTIVE_FILE,
	CGROUP_INACTIVE_FILE,
	CGROUP_FILE_MAPPED,
	CGROUP_SHMEM,
	CGROUP_KERNEL,
	CGROUP_KERNEL_STACK,
	CGROUP_PAGETABLES,
	CGROUP_PERCPU,
	CGROUP_SOCK,
	CGROUP_SLAB,
	CGROUP_SLAB_RECLAIMABLE,
	CGROUP_SLAB_UNRECLAIMABLE,
	/* The rest count events. */
	CGROUP_PGFAULT,
	CGROUP_PGMAJFAULT,
	CGROUP_REFAULT_ANON,
	CGROUP_REFAULT_FILE,
	CGROUP_ACTIVATE_ANON,
	CGROUP_ACTIVATE_FILE,
	CGROUP_RESTORE_ANON,
	CGROUP_RESTORE_FILE,
	CGROUP_OOM_KILLS,
};

enum heap_figure {
	HEAP_FIGURE_INUSE_BYTES,
	HEAP_FIGURE_INUSE_OBJECTS,
	HEAP_FIGURE_ALLOC_BYTES,
	HEAP_FIGURE_ALLOC_OBJECTS,
	HEAP_FIGURE_FREED_BYTES,
	HEAP_FIGURE_FREED_OBJECTS,
	HEAP_FIGURE_LIVE_STACKS,
	HEAP_FIGURE_TOTAL_STACKS,
};

enum allocator_kind {
	ALLOCATOR_KIND_OTHER = 1,
	ALLOCATOR_KIND_GLIBC,
	ALLOCATOR_KIND_JEMALLOC,
	ALLOCATOR_KIND_MIMALLOC,
};

enum heap_capture_mode {
	HEAP_CAPTURED_BY_JEMALLOC = 16, /* otherwise an enum unwinder_kind */
};

enum memory_flag {
	MEMORY_FROM_OUTSIDE = 1 << 0, /* the exporter gathered these, not the host */
	MEMORY_TOO_SLOW = 1 << 1,     /* not read, because that might stall the host */
	MEMORY_UNLIMITED = 1 << 2,    /* no cgroup that we can see has a limit */
	MEMORY_TURNED_OFF = 1 << 3,   /* by the setting */
};

#define MEMORY_FIGURE_SLOTS 48

/* All zeros: nothing is known. */
struct memory_figures {
	uint64_t time_ns; /* CLOCK_REALTIME */
	uint64_t known;   /* a bit for each value */
	uint32_t kind;    /* enum allocator_kind, the cgroup's version, or enum heap_capture_mode */
	uint32_t flags;   /* enum memory_flag */
	uint64_t values[MEMORY_FIGURE_SLOTS];
};

struct memory_reading {
	struct memory_figures groups[MEMORY_GROUP_COUNT];
};

static inline bool figures_have(const struct memory_figures *figures, unsigned figure)
{
	return figures->known >> figure & 1;
}

static inline void figures_set(struct memory_figures *figures, unsigned figure, uint64_t value)
{
	figures->known |= UINT64_C(1) << figure;
	figures->values[figure] = value;
}

/* When its newest group was gathered; 0 when it is empty. */
static inline uint64_t reading_time_ns(const struct memory_reading *reading)
{
	uint64_t time_ns = 0;

	for (unsigned group = 0; group < MEMORY_GROUP_COUNT; group++)
		if (time_ns < reading->groups[group].time_ns)
			time_ns = reading->groups[group].time_ns;
	return time_ns;
}

#endif
