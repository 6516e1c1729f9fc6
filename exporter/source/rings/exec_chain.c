#include "exporter/source/rings/exec_chain.h"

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

bool exec_chain_fits(uint64_t covered_ns, const struct segment_identity *later)
{
	return covered_ns < later->cpu_at_start_ns + OVERLAP_NS;
}

/* NULL if no link is surely that of this process. */
static struct chain_link *find_link(struct exec_chains *chains, struct process_id process)
{
	for (size_t i = 0; i < chains->count; i++)
		if (process_id_equals(chains->items[i].process, process))
			return &chains->items[i];
	return NULL;
}

static void drop_link(struct exec_chains *chains, struct chain_link *link)
{
	if (link)
		memmove(link, link + 1,
			(size_t)(chains->items + --chains->count - link) * sizeof *link);
}

void exec_chains_remember(struct exec_chains *chains, const struct segment_identity *identity,
			  uint64_t covered_ns)
{
	drop_link(chains, find_link(chains, process_id_of(identity)));
	if (chains->count == MAX_LINKS)
		drop_link(chains, chains->items);
	*array_append(chains) = (struct chain_link){
		.process = process_id_of(identity),
		.start_time_ns = identity->start_time_ns,
		.cpu_at_start_ns = identity->cpu_at_start_ns,
		.covered_ns = covered_ns,
		.remembered_ns = clock_ns(CLOCK_MONOTONIC),
	};
}

static bool leads_to(const struct chain_link *link, const struct segment_identity *identity)
{
	return process_id_may_equal(link->process, process_id_of(identity)) &&
	       link->cpu_at_start_ns < identity->cpu_at_start_ns &&
	       clock_ns(CLOCK_MONOTONIC) - link->remembered_ns < MAX_AGE_NS;
}

uint64_t exec_chains_take(struct exec_chains *chains, const struct segment_identity *identity)
{
	struct chain_link *sure = find_link(chains, process_id_of(identity)), *guess = NULL;
	uint64_t covered_ns = sure && leads_to(sure, identity) ? sure->covered_ns : 0;
	/* A link from before the sure one is superseded by it, or is another process's. */
	uint64_t earliest_ns = sure ? sure->start_time_ns : 0;

	drop_link(chains, sure);
	for (size_t i = 0; i < chains->count; i++) {
		struct chain_link *link = &chains->items[i];

		if (!link->was_guessed && link->covered_ns > covered_ns &&
		    link->start_time_ns >= earliest_ns && leads_to(link, identity) &&
		    exec_chain_fits(link->covered_ns, identity)) {
			guess = link;
			covered_ns = link->covered_ns;
		}
	}
	if (guess)
		guess->was_guessed = true;
	return covered_ns;
}
