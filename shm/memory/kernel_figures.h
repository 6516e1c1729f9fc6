/*
 * Reads a process's memory figures from /proc and its cgroup, for both the host and the exporter.
 *
 * Nothing here allocates. `folder` is the process's folder in /proc. A figure that can't be read
 * stays unknown.
 */
#ifndef SHM_MEMORY_KERNEL_FIGURES_H
#define SHM_MEMORY_KERNEL_FIGURES_H

#include "shm/base/clock.h"
#include "shm/memory/reading.h"

/* The kernel walks the page tables for this, so its cost grows with the resident set. */
void process_figures_read(const char *folder, struct memory_figures *figures);
/* `mounts` is the path of the caller's own mountinfo file. */
void cgroup_figures_read(const char *folder, const char *mounts, struct memory_figures *figures);

/* The delay before the first reading, so that a short-lived process pays nothing. */
#define MEMORY_FIRST_READING_NS (200 * NS_PER_MS)
/* The pause after gathering is at least this many times its cost, so it takes at most 0.2% of a
 * core. */
#define MEMORY_PAUSE_PER_COST 500

/* How long to wait before the next reading, when the last took `cost_ns` of CPU time. A young
 * process changes fastest, so it is read more often. */
static inline uint64_t memory_pause_ns(uint64_t interval_ns, uint64_t age_ns, uint64_t cost_ns,
				       unsigned pause_per_cost)
{
	uint64_t pause_ns = age_ns > MEMORY_FIRST_READING_NS ? age_ns : MEMORY_FIRST_READING_NS;

	if (pause_ns > interval_ns)
		pause_ns = interval_ns;
	return cost_ns * pause_per_cost > pause_ns ? cost_ns * pause_per_cost : pause_ns;
}

/* The rest is shared by process_figures.c and cgroup_figures.c only. */
struct figure_key {
	const char *key; /* must match a line's whole first field; NULL ends the list */
	unsigned figure;
};

/* Reads lines of a key and a number, which may be followed by "kB". Later lines win. */
void figures_read_keyed(const char *folder, const char *name, const struct figure_key *keys,
			struct memory_figures *figures);
/* As lines_read, for a file in a folder. */
int figures_read_lines(const char *folder, const char *name, void (*take)(char *, void *),
		       void *context);

#endif
