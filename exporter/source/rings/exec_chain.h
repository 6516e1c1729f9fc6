/* A process's CPU clock runs on through exec, while each program has a ring of its own. This
 * remembers how much of the clock ended rings have accounted for, so that the next ring starts
 * there. */
#ifndef EXPORTER_SOURCE_RINGS_EXEC_CHAIN_H
#define EXPORTER_SOURCE_RINGS_EXEC_CHAIN_H

#include "exporter/base/memory.h"
#include "exporter/source/proc/process.h"
#include "shm/base/clock.h"

#include <stdbool.h>

/* From another PID namespace an exec looks like SIGKILL. So we wait this long for the next ring. */
#define EXEC_GRACE_NS (2 * NS_PER_SECOND)

struct chain_link {
	struct process_id process;
	uint64_t cpu_at_start_ns;
	uint64_t covered_ns;
	uint64_t remembered_ns;
};

/* All zeros is empty. It keeps the newest few thousand, for ten minutes. */
struct exec_chains {
	ARRAY(struct chain_link); /* the oldest first */
};

void exec_chains_fini(struct exec_chains *chains);
/* Whether `later` can be the same process as `earlier`, after one exec or several. */
bool exec_chain_follows(const struct segment_identity *earlier,
			const struct segment_identity *later);
/* The same, also where one of them names no PID namespace. */
bool exec_chain_may_follow(const struct segment_identity *earlier,
			   const struct segment_identity *later);
/* Where a ring names no PID namespace, for want of /proc, a link with its PID may also be another
 * container's. This gives the link's reading if `later` can have gone on from it, and otherwise 0.
 * Callers take the highest, so a wrong guess can hide some of the time before `later` began, but
 * never counts any twice. */
uint64_t exec_chain_guess_ns(const struct chain_link *link, const struct segment_identity *later);
void exec_chains_remember(struct exec_chains *chains, const struct segment_identity *identity,
			  uint64_t covered_ns);
/* The reading of the clock up to which the ring's predecessor is in profiles; 0 without one. */
uint64_t exec_chains_take(struct exec_chains *chains, const struct segment_identity *identity);

#endif
