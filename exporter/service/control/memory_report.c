#include "exporter/service/control/memory_report.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "shm/base/clock.h"

#include <stddef.h>

static const struct named_figure comparable_figures[] = {
	{ALLOCATOR_ALLOCATED, "allocated_bytes", "What the allocator has handed out."},
	{ALLOCATOR_ACTIVE, "active_bytes", "Its pages that hold live blocks."},
	{ALLOCATOR_RESIDENT, "resident_bytes", "The most of its memory that can be resident."},
	{ALLOCATOR_MAPPED, "mapped_bytes", "What it has mapped for use."},
	{ALLOCATOR_RETAINED, "retained_bytes", "Addresses that it keeps without memory."},
	{ALLOCATOR_METADATA, "metadata_bytes", "Its own bookkeeping."},
	{ALLOCATOR_COMMITTED, "committed_bytes", "What it has committed."},
	{ALLOCATOR_STRUCTURES, "structures", "Its arenas."},
	{0},
};

static const struct named_figure glibc_figures[] = {
	{ALLOCATOR_GLIBC_MAX, "max_bytes", "The sum of the peaks of glibc's arenas."},
	{ALLOCATOR_GLIBC_CURRENT, "current_bytes", "The size of glibc's arenas."},
	{ALLOCATOR_GLIBC_HEAPS, "heaps", "glibc's arenas."},
	{ALLOCATOR_GLIBC_FREE, "free_bytes", "Free blocks in glibc's arenas."},
	{ALLOCATOR_GLIBC_MMAPPED, "mmapped_bytes", "Blocks that glibc has mapped singly."},
	{0},
};

static const struct named_figure mimalloc_figures[] = {
	{ALLOCATOR_PEAK_COMMITTED, "peak_committed_bytes", "The most that mimalloc has committed."},
	{0},
};

static const struct named_figure process_figures[] = {
	{PROCESS_SIZE, "size_bytes", "The address space."},
	{PROCESS_RSS, "rss_bytes", "The resident set."},
	{PROCESS_PEAK_RSS, "peak_rss_bytes", "The resident set at its largest."},
	{PROCESS_PSS, "pss_bytes",
	 "The resident set, with shared pages divided among their users."},
	{PROCESS_PSS_DIRTY, "pss_dirty_bytes", "The dirty part of the PSS."},
	{PROCESS_PSS_ANON, "pss_anon_bytes", "The anonymous part of the PSS."},
	{PROCESS_PSS_FILE, "pss_file_bytes", "The part of the PSS in files."},
	{PROCESS_PSS_SHMEM, "pss_shmem_bytes", "The part of the PSS in shared memory."},
	{PROCESS_SHARED_CLEAN, "shared_clean_bytes", "Shared, clean pages."},
	{PROCESS_SHARED_DIRTY, "shared_dirty_bytes", "Shared, dirty pages."},
	{PROCESS_SHARED_HUGETLB, "shared_hugetlb_bytes", "Shared hugetlb pages."},
	{PROCESS_PRIVATE_CLEAN, "private_clean_bytes", "Private, clean pages."},
	{PROCESS_PRIVATE_DIRTY, "private_dirty_bytes", "Private, dirty pages."},
	{PROCESS_PRIVATE_HUGETLB, "private_hugetlb_bytes", "Private hugetlb pages."},
	{PROCESS_REFERENCED, "referenced_bytes", "Pages used lately."},
	{PROCESS_ANONYMOUS, "anonymous_bytes", "Resident pages of no file."},
	{PROCESS_LAZY_FREE, "lazy_free_bytes", "Freed pages that the kernel has not yet taken."},
	{PROCESS_ANON_HUGE_PAGES, "anon_huge_pages_bytes", "Anonymous transparent huge pages."},
	{PROCESS_SHMEM_HUGE_PAGES, "shmem_huge_pages_bytes", "Shared memory in huge pages."},
	{PROCESS_SHMEM_PMD_MAPPED, "shmem_pmd_mapped_bytes", "Shared memory mapped by huge pages."},
	{PROCESS_FILE_PMD_MAPPED, "file_pmd_mapped_bytes", "Files mapped by huge pages."},
	{PROCESS_SWAP, "swap_bytes", "Pages in swap."},
	{PROCESS_SWAP_PSS, "swap_pss_bytes", "Pages in swap, divided among their users."},
	{PROCESS_LOCKED, "locked_bytes", "Pages locked in memory."},
	{0},
};

static const struct named_figure cgroup_figures[] = {
	{CGROUP_USAGE, "usage_bytes", "All that the cgroup is charged for."},
	{CGROUP_WORKING_SET, "working_set_bytes", "The usage less the inactive page cache."},
	{CGROUP_LIMIT, "limit_bytes", "The lowest limit of the cgroup and those above it."},
	{CGROUP_LIMIT_USAGE, "limit_usage_bytes", "The usage of the cgroup that has that limit."},
	{CGROUP_HIGH, "high_bytes", "The usage past which the cgroup is throttled."},
	{CGROUP_PEAK, "peak_bytes", "The usage at its highest."},
	{CGROUP_SWAP, "swap_bytes", "Pages in swap."},
	{CGROUP_ANON, "anon_bytes", "Anonymous memory."},
	{CGROUP_FILE, "file_bytes", "The page cache, with shared memory."},
	{CGROUP_ACTIVE_ANON, "active_anon_bytes", "Anonymous memory used lately."},
	{CGROUP_INACTIVE_ANON, "inactive_anon_bytes", "Anonymous memory not used lately."},
	{CGROUP_ACTIVE_FILE, "active_file_bytes", "Page cache used lately."},
	{CGROUP_INACTIVE_FILE, "inactive_file_bytes", "Page cache not used lately."},
	{CGROUP_FILE_MAPPED, "file_mapped_bytes", "Page cache that is mapped."},
	{CGROUP_SHMEM, "shmem_bytes", "Shared memory and tmpfs."},
	{CGROUP_KERNEL, "kernel_bytes", "The kernel's memory."},
	{CGROUP_KERNEL_STACK, "kernel_stack_bytes", "The kernel's stacks."},
	{CGROUP_PAGETABLES, "pagetables_bytes", "Page tables."},
	{CGROUP_PERCPU, "percpu_bytes", "The kernel's per-CPU data."},
	{CGROUP_SOCK, "sock_bytes", "Sockets' buffers."},
	{CGROUP_SLAB, "slab_bytes", "The kernel's objects."},
	{CGROUP_SLAB_RECLAIMABLE, "slab_reclaimable_bytes",
	 "Kernel objects that can be reclaimed."},
	{CGROUP_SLAB_UNRECLAIMABLE, "slab_unreclaimable_bytes",
	 "Kernel objects that can't be reclaimed."},
	{CGROUP_PGFAULT, "pgfault_total", "Page faults."},
	{CGROUP_PGMAJFAULT, "pgmajfault_total", "Page faults that read a disk."},
	{CGROUP_REFAULT_ANON, "workingset_refault_anon_total",
	 "Anonymous pages needed again after eviction."},
	{CGROUP_REFAULT_FILE, "workingset_refault_file_total",
	 "File pages needed again after eviction."},
	{CGROUP_ACTIVATE_ANON, "workingset_activate_anon_total",
	 "Anonymous pages made active as they came back."},
	{CGROUP_ACTIVATE_FILE, "workingset_activate_file_total",
	 "File pages made active as they came back."},
	{CGROUP_RESTORE_ANON, "workingset_restore_anon_total",
	 "Anonymous pages that had been active before eviction."},
	{CGROUP_RESTORE_FILE, "workingset_restore_file_total",
	 "File pages that had been active before eviction."},
	{CGROUP_OOM_KILLS, "oom_kills_total", "Processes killed for lack of memory."},
	{0},
};

static const struct named_figure pprof_figures[] = {
	{HEAP_FIGURE_INUSE_BYTES, "inuse_space_bytes", "The live heap, by the heap profile."},
	{HEAP_FIGURE_INUSE_OBJECTS, "inuse_objects", "Live objects, by the heap profile."},
	{HEAP_FIGURE_ALLOC_BYTES, "alloc_space_bytes", "Bytes allocated since profiling began."},
	{HEAP_FIGURE_ALLOC_OBJECTS, "alloc_objects", "Objects allocated since profiling began."},
	{HEAP_FIGURE_LIVE_STACKS, "live_stacks", "Sampled stacks that hold live objects."},
	{HEAP_FIGURE_TOTAL_STACKS, "total_stacks", "Sampled stacks that have allocated."},
	{0},
};

static const struct named_figure allocation_figures[] = {
	{HEAP_FIGURE_ALLOC_BYTES, "allocated", NULL},
	{HEAP_FIGURE_FREED_BYTES, "freed", NULL},
	{HEAP_FIGURE_ALLOC_OBJECTS, "allocations", NULL},
	{HEAP_FIGURE_FREED_OBJECTS, "frees", NULL},
	{0},
};

const struct figure_section figure_sections[] = {
	{NULL, "allocation_stats", NULL, MEMORY_HEAP, allocation_figures},
	{NULL, "pprof", "heap_", MEMORY_HEAP, pprof_figures},
	{"allocator", "comparable", "allocator_", MEMORY_ALLOCATOR, comparable_figures},
	{"allocator", "specific", "malloc_", MEMORY_ALLOCATOR, glibc_figures},
	{"allocator", "specific", "mimalloc_", MEMORY_ALLOCATOR, mimalloc_figures},
	{NULL, "smaps", "process_", MEMORY_PROCESS, process_figures},
	{NULL, "cgroup", "cgroup_", MEMORY_CGROUP, cgroup_figures},
	{0},
};

const char *allocator_kind_name(uint32_t kind)
{
	static const char *const names[] = {
		[ALLOCATOR_KIND_OTHER] = "other",
		[ALLOCATOR_KIND_GLIBC] = "glibc",
		[ALLOCATOR_KIND_JEMALLOC] = "jemalloc",
		[ALLOCATOR_KIND_MIMALLOC] = "mimalloc",
	};

	return kind < sizeof names / sizeof *names ? names[kind] : NULL;
}

#define HOW_TO_GATHER "run it with --memory-telemetry on, or RINGPROF_MEMORY_TELEMETRY=on"

static json_t *object_in(json_t *parent, const char *name)
{
	if (!json_object_get(parent, name))
		json_object_set_new(parent, name, json_object());
	return json_object_get(parent, name);
}

static void add_time(json_t *object, uint64_t time_ns)
{
	if (object && time_ns)
		json_set_count(object, "captured_at_unix_ms", time_ns / NS_PER_MS);
}

static void add_section(json_t *report, const struct figure_section *section,
			const struct memory_figures *figures)
{
	for (const struct named_figure *named = section->figures; named->name; named++)
		if (figures_have(figures, named->figure))
			json_object_set_new(
				object_in(section->parent ? object_in(report, section->parent)
							  : report,
					  section->name),
				named->name, json_from_count(figures->values[named->figure]));
}

static const char *capture_mode_name(uint32_t mode)
{
	switch (mode) {
	case UNWINDER_EH_FRAME:
		return "eh-frame";
	case UNWINDER_FRAME_POINTER:
		return "frame-pointer";
	case UNWINDER_LIBUNWIND:
		return "libunwind";
	case HEAP_CAPTURED_BY_JEMALLOC:
		return "jemalloc";
	default:
		return NULL;
	}
}

static const char *why_no_allocator(const struct memory_reading *reading)
{
	const struct memory_figures *allocator = &reading->groups[MEMORY_ALLOCATOR];

	if (allocator->flags & MEMORY_TURNED_OFF)
		return "The program has memory-telemetry off.";
	if (allocator->flags & MEMORY_FROM_OUTSIDE)
		return reading->groups[MEMORY_PROCESS].known
			       ? "Only the program can ask its allocator. For those "
				 "figures, " HOW_TO_GATHER "."
			       : "The program gathers no figures, and can't be seen from here. To "
				 "have it gather them, " HOW_TO_GATHER ".";
	if (allocator->flags & MEMORY_TOO_SLOW)
		return "glibc holds up malloc while it counts free blocks, so for a heap like this "
		       "it is not asked. To have it asked anyway, " HOW_TO_GATHER ".";
	if (allocator->kind == ALLOCATOR_KIND_OTHER)
		return "The allocator is none of glibc's, jemalloc and mimalloc, and gives no "
		       "figures.";
	return allocator->time_ns ? NULL : "The program has not gathered its figures yet.";
}

static void add_notes(json_t *report, const struct memory_reading *reading)
{
	const char *note = why_no_allocator(reading);
	json_t *notes = json_array();

	if (note)
		json_array_append_new(notes, json_string(note));
	if (!reading->groups[MEMORY_HEAP].known)
		json_array_append_new(notes, json_string("For the live heap, run the program with "
							 "--profile cpu,heap."));
	if (reading->groups[MEMORY_CGROUP].time_ns && !reading->groups[MEMORY_CGROUP].known)
		json_array_append_new(notes, json_string("No memory cgroup is in sight."));
	json_object_set_new(report, "notes", notes);
}

json_t *memory_report(const struct segment_identity *identity, const struct memory_reading *reading)
{
	const struct memory_figures *groups = reading->groups;
	const char *allocator = allocator_kind_name(groups[MEMORY_ALLOCATOR].kind);
	const char *mode = capture_mode_name(groups[MEMORY_HEAP].kind);
	json_t *report = control_describe_host(identity);

	add_time(report, reading_time_ns(reading));
	if (mode)
		json_object_set_new(report, "capture_mode", json_string(mode));
	if (allocator)
		json_object_set_new(object_in(report, "allocator"), "kind", json_string(allocator));
	for (const struct figure_section *section = figure_sections; section->name; section++)
		add_section(report, section, &groups[section->group]);

	json_t *cgroup = json_object_get(report, "cgroup");
	if (cgroup)
		json_set_count(cgroup, "version", groups[MEMORY_CGROUP].kind);
	if (cgroup && groups[MEMORY_CGROUP].flags & MEMORY_UNLIMITED)
		json_object_set_new(cgroup, "unlimited", json_true());
	add_time(json_object_get(report, "pprof"), groups[MEMORY_HEAP].time_ns);
	add_time(json_object_get(report, "allocator"), groups[MEMORY_ALLOCATOR].time_ns);
	add_time(json_object_get(report, "smaps"), groups[MEMORY_PROCESS].time_ns);
	add_time(cgroup, groups[MEMORY_CGROUP].time_ns);
	add_notes(report, reading);
	return report;
}
