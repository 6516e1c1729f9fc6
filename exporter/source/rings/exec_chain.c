#include "exporter/source/rings/exec_chain.h"

#include <sys/param.h>

#define MAX_LINKS 4096
#define MAX_AGE_NS (600 * NS_PER_SECOND)
/* A ring looks alive until the kernel has unmapped it, so it may reach a little past its exec. */
#define OVERLAP_NS (20 * NS_PER_MS)

void exec_chains_fini(struct exec_chains *chains)
{
	free(chains->items);
	*chains = (struct exec_chains){0};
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

uint64_t exec_chain_guess_ns(const struct chain_link *link, const struct segment_identity *later)
{
	bool fits = process_id_may_equal(link->process, process_id_of(later)) &&
		    link->cpu_at_start_ns < later->cpu_at_start_ns &&
		    link->covered_ns < later->cpu_at_start_ns + OVERLAP_NS;

	return fits ? link->covered_ns : 0;
}

static void drop_link(struct exec_chains *chains, size_t index)
{
	memmove(&chains->items[index], &chains->items[index + 1],
		(--chains->count - index) * sizeof *chains->items);
}

void exec_chains_remember(struct exec_chains *chains, const struct segment_identity *identity,
			  uint64_t covered_ns)
{
	for (size_t i = chains->count; i-- > 0;)
		if (process_id_equals(chains->items[i].process, process_id_of(identity)))
			drop_link(chains, i);
	if (chains->count == MAX_LINKS)
		drop_link(chains, 0);
	*array_append(chains) = (struct chain_link){
		.process = process_id_of(identity),
		.cpu_at_start_ns = identity->cpu_at_start_ns,
		.covered_ns = covered_ns,
		.remembered_ns = clock_ns(CLOCK_MONOTONIC),
	};
}

uint64_t exec_chains_take(struct exec_chains *chains, const struct segment_identity *identity)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t covered_ns = 0;

	for (size_t i = chains->count; i-- > 0;) {
		const struct chain_link *link = &chains->items[i];

		if (now_ns - link->remembered_ns >= MAX_AGE_NS)
			break;
		/* A link that may be another process's stays, for that process. */
		if (!process_id_equals(link->process, process_id_of(identity))) {
			covered_ns = MAX(covered_ns, exec_chain_guess_ns(link, identity));
			continue;
		}
		if (link->cpu_at_start_ns < identity->cpu_at_start_ns)
			covered_ns = MAX(covered_ns, link->covered_ns);
		drop_link(chains, i);
	}
	return covered_ns;
}
