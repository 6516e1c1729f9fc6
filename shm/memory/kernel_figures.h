/*
 * What the kernel tells about a process's memory, for the host and the exporter alike. Nothing here
 * allocates. `folder` is the process's in /proc. A figure that can't be read stays unknown.
 */
#ifndef SHM_MEMORY_KERNEL_FIGURES_H
#define SHM_MEMORY_KERNEL_FIGURES_H

#include "shm/base/clock.h"
#include "shm/memory/reading.h"

/* The kernel walks the page tables for this, so its cost grows with the resident set. */
void process_figures_read(const char *folder, struct memory_figures *figures);
/* `mounts` is the caller's own mountinfo. */
void cgroup_figures_read(const char *folder, const char *mounts, struct memory_figures *figures);

/* A process that is over sooner is spared all this. */
#define MEMORY_FIRST_READING_NS (200 * NS_PER_MS)
/* Gathering takes at most one part in this many of a core. */
#define MEMORY_PAUSE_PER_COST 500

/* How long to wait before gathering again what took `cost_ns` of CPU time. A young process changes
 * fastest, so it is looked at more often. */
static inline uint64_t memory_pause_ns(uint64_t interval_ns, uint64_t age_ns, uint64_t cost_ns,
				       unsigned pause_per_cost)
{
	uint64_t pause_ns = age_ns > MEMORY_FIRST_READING_NS ? age_ns : MEMORY_FIRST_READING_NS;

	if (pause_ns > interval_ns)
		pause_ns = interval_ns;
	return cost_ns * pause_per_cost > pause_ns ? cost_ns * pause_per_cost : pause_ns;
}

/* For the two files behind this header. */
struct figure_key {
	const char *key; /* all of a line's first field; NULL ends the list */
	unsigned figure;
};

/* Reads lines of a key and a number, which may be followed by "kB". Later lines win. */
void figures_read_keyed(const char *folder, const char *name, const struct figure_key *keys,
			struct memory_figures *figures);
/* As lines_read, for a file in a folder. */
int figures_read_lines(const char *folder, const char *name, void (*take)(char *, void *),
		       void *context);

#endif
