#include "exporter/source/rings/exec_chain.h"
#include "exporter/base/log.h"
#include "exporter/model/measure.h"

#define MAX_LINKS 4096
#define MAX_AGE_NS (600 * NS_PER_SECOND)
/* A ring looks alive until the kernel has unmapped it, so it may reach a little past its exec. */
#define OVERLAP_NS (20 * NS_PER_MS)
/* A shell or a wrapper uses less than this before its exec, which is worth no warning. */
#define LEAST_WARNED_NS (100 * NS_PER_MS)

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

bool exec_chains_match(const struct exec_chains *chains, struct process_id a, struct process_id b)
{
	return a.pid == b.pid && a.pid_namespace == b.pid_namespace &&
	       (a.pid_namespace || !chains->may_guess);
}

/* NULL if no link matches. */
static struct chain_link *find_link(struct exec_chains *chains, struct process_id process)
{
	for (size_t i = 0; i < chains->count; i++)
		if (exec_chains_match(chains, chains->items[i].process, process))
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
		.made_ns = clock_ns(CLOCK_BOOTTIME),
		.remembered_ns = clock_ns(CLOCK_MONOTONIC),
	};
}

void exec_chains_renew(struct exec_chains *chains, struct process_id process, uint64_t start_ns)
{
	struct chain_link *link = find_link(chains, process);

	/* A link from before the process started is that of an earlier one with the same PID. */
	if (!link || link->made_ns < start_ns)
		return;

	struct chain_link renewed = *link;
	renewed.remembered_ns = clock_ns(CLOCK_MONOTONIC);
	drop_link(chains, link);
	*array_append(chains) = renewed;
}

static bool leads_to(const struct chain_link *link, const struct segment_identity *identity)
{
	return process_id_may_equal(link->process, process_id_of(identity)) &&
	       link->cpu_at_start_ns < identity->cpu_at_start_ns &&
	       clock_ns(CLOCK_MONOTONIC) - link->remembered_ns < MAX_AGE_NS;
}

/* The highest link that the ring can have gone on from, of those that began at `earliest_ns` or
 * later; NULL without one. */
static struct chain_link *find_guess(struct exec_chains *chains,
				     const struct segment_identity *identity, uint64_t earliest_ns)
{
	struct chain_link *guess = NULL;

	for (size_t i = 0; i < chains->count; i++) {
		struct chain_link *link = &chains->items[i];

		if (!link->is_used_up && link->start_time_ns >= earliest_ns &&
		    leads_to(link, identity) &&
		    link->covered_ns < identity->cpu_at_start_ns + OVERLAP_NS &&
		    (!guess || link->covered_ns > guess->covered_ns))
			guess = link;
	}
	return guess;
}

static void warn_of_double_count(struct exec_chains *chains,
				 const struct segment_identity *identity, uint64_t doubtful_ns)
{
	if (chains->has_warned || doubtful_ns < LEAST_WARNED_NS ||
	    !(profile_types_recorded(identity->profiles) & TYPE_BIT(PROFILE_CPU)))
		return;
	chains->has_warned = true;
	log_message(LOG_WARNING,
		    "can't tell whether an earlier program with the same PID became %s (pid %u) by "
		    "exec, since one of them has no /proc. If it did, %s of CPU time counts again "
		    "as [unsampled]. Mount /proc where they run",
		    identity->app, identity->pid,
		    measure_format(measure_weight(PROFILE_CPU), (double)doubtful_ns).text);
}

uint64_t exec_chains_take(struct exec_chains *chains, const struct segment_identity *identity)
{
	struct chain_link *match = find_link(chains, process_id_of(identity));
	uint64_t covered_ns = match && leads_to(match, identity) ? match->covered_ns : 0;
	/* A link from before the matching one is superseded by it, or is another process's. */
	uint64_t earliest_ns = match ? match->start_time_ns : 0;

	drop_link(chains, match);
	if (!(identity->flags & SEGMENT_FROM_EXEC))
		return covered_ns;

	struct chain_link *guess = find_guess(chains, identity, earliest_ns);
	if (!guess || guess->covered_ns <= covered_ns)
		return covered_ns;
	if (!chains->may_guess) {
		warn_of_double_count(chains, identity, guess->covered_ns - covered_ns);
		return covered_ns;
	}
	/* A link that stayed would take the start of every later container with this PID. But one
	 * that is barely above the ring's own fits only by the overlap, and may well be a
	 * neighbour's that is still needed. The own link may itself be short by about as much. */
	guess->is_used_up = !covered_ns || guess->covered_ns > covered_ns + 2 * OVERLAP_NS;
	return guess->covered_ns;
}
