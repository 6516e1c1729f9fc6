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
	uint64_t start_time_ns;
	uint64_t cpu_at_start_ns;
	uint64_t covered_ns;
	uint64_t remembered_ns;
	bool was_guessed; /* it now serves only a ring that is surely its process's */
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
/* Whether `later` can have gone on from this reading of the CPU clock. */
bool exec_chain_fits(uint64_t covered_ns, const struct segment_identity *later);
void exec_chains_remember(struct exec_chains *chains, const struct segment_identity *identity,
			  uint64_t covered_ns);
/* The reading of the clock up to which the ring's predecessor is in profiles; 0 without one. Where
 * a PID namespace is unknown, a link with the same PID may be another container's. Then the highest
 * that fits is taken, once, so a wrong guess leaves out no more than that link's time. */
uint64_t exec_chains_take(struct exec_chains *chains, const struct segment_identity *identity);

#endif
