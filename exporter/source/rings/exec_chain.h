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
	uint64_t made_ns;       /* on CLOCK_BOOTTIME */
	uint64_t remembered_ns; /* when it was made or last renewed, on CLOCK_MONOTONIC */
	bool is_used_up; /* no other ring guesses it, but one that matches it still takes it */
};

/* All zeros is empty. It keeps the newest few thousand, for ten minutes. */
struct exec_chains {
	ARRAY(struct chain_link); /* the oldest first */
	/* A host without /proc names no PID namespace, so a link with its PID may be its own or
	 * another container's. Set this to guess, if the time that a wrong guess leaves out is made
	 * up elsewhere. Otherwise all such hosts count as one namespace. */
	bool may_guess;
	bool has_warned;
};

void exec_chains_fini(struct exec_chains *chains);
/* Whether `later` can be the same process as `earlier`, after one exec or several. */
bool exec_chain_follows(const struct segment_identity *earlier,
			const struct segment_identity *later);
/* The same, also where one of them names no PID namespace. */
bool exec_chain_may_follow(const struct segment_identity *earlier,
			   const struct segment_identity *later);
/* Whether a link of one serves the other without a guess. */
bool exec_chains_match(const struct exec_chains *chains, struct process_id a, struct process_id b);
void exec_chains_remember(struct exec_chains *chains, const struct segment_identity *identity,
			  uint64_t covered_ns);
/* Makes the process's link the newest, if it has one, and leaves its reading of the clock alone.
 * `start_ns` is when the process started, on CLOCK_BOOTTIME. */
void exec_chains_renew(struct exec_chains *chains, struct process_id process, uint64_t start_ns);
/* The reading of the clock up to which the ring's predecessor is in profiles; 0 without one. A
 * guess takes the highest link that fits. Without `may_guess`, a warning is logged the first time
 * that a guess would have left out 100 ms or more. */
uint64_t exec_chains_take(struct exec_chains *chains, const struct segment_identity *identity);

#endif
