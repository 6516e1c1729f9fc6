#include "exporter/source/rings/exec_chain.h"
#include "exporter/base/hash_table.h"
#include "exporter/source/proc/process.h"
#include "shm/base/clock.h"

#include <sys/param.h>

#define MAX_LINKS 4096
#define MAX_AGE_NS (600 * NS_PER_SECOND)

struct chain_link {
	UT_hash_handle hh;
	uint64_t key[2]; /* the PID's namespace, and the PID */
	uint64_t cpu_at_start_ns;
	uint64_t covered_ns;
	uint64_t remembered_ns;
};

void exec_chains_fini(struct exec_chains *chains)
{
	HASH_DESTROY(chains->links, free);
}

bool exec_chain_may_follow(const struct segment_identity *earlier,
			   const struct segment_identity *later)
{
	/* The CPU clock orders them: unlike the time of day, it never steps back. */
	return process_id_may_equal(process_id_of(earlier), process_id_of(later)) &&
	       earlier->cpu_at_start_ns < later->cpu_at_start_ns;
}

bool exec_chain_follows(const struct segment_identity *earlier,
			const struct segment_identity *later)
{
	return earlier->pid_namespace == later->pid_namespace &&
	       exec_chain_may_follow(earlier, later);
}

static struct chain_link *take_link(struct exec_chains *chains,
				    const struct segment_identity *identity)
{
	uint64_t key[2] = {identity->pid_namespace, identity->pid};
	struct chain_link *link;

	HASH_FIND(hh, chains->links, key, sizeof key, link);
	if (link)
		HASH_DEL(chains->links, link);
	return link;
}

void exec_chains_remember(struct exec_chains *chains, const struct segment_identity *identity,
			  uint64_t covered_ns)
{
	struct chain_link *link = take_link(chains, identity);

	if (!link && HASH_COUNT(chains->links) == MAX_LINKS) {
		link = chains->links; /* the oldest */
		HASH_DEL(chains->links, link);
	}
	if (!link)
		link = memory_zeroed(1, sizeof *link);
	*link = (struct chain_link){
		.key = {identity->pid_namespace, identity->pid},
		.cpu_at_start_ns = identity->cpu_at_start_ns,
		.covered_ns = covered_ns,
		.remembered_ns = clock_ns(CLOCK_MONOTONIC),
	};
	HASH_ADD(hh, chains->links, key, sizeof link->key, link);
}

uint64_t exec_chains_take(struct exec_chains *chains, const struct segment_identity *identity)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct chain_link *link, *next;
	uint64_t covered_ns = 0;

	/* A process can have two links: one with its namespace, and one from a ring without it. */
	HASH_ITER (hh, chains->links, link, next) {
		struct process_id process = {link->key[0], (uint32_t)link->key[1]};

		if (!process_id_may_equal(process, process_id_of(identity)))
			continue;
		if (link->cpu_at_start_ns < identity->cpu_at_start_ns &&
		    now_ns - link->remembered_ns < MAX_AGE_NS)
			covered_ns = MAX(covered_ns, link->covered_ns);
		HASH_DEL(chains->links, link);
		free(link);
	}
	return covered_ns;
}
