#include "exporter/source/rings/coverage.h"
#include "exporter/source/rings/ring_table.h"

#include <sys/param.h>

static uint64_t reach_ns(const struct host *host)
{
	return MAX(host_covered_ns(host),
		   host->status.cpu_base_ns + host->progress->totals.ledger.target_ns);
}

static uint64_t since_start(const struct host *host, uint64_t clock_ns)
{
	return clock_ns - MIN(clock_ns, host->identity->cpu_at_start_ns);
}

void ring_coverage_note_start(struct ring_coverage *coverage, const struct host *host,
			      uint64_t from_ns)
{
	uint64_t start_ns = host->identity->cpu_at_start_ns;

	/* Otherwise it called ringprof_start when it saw fit. */
	if (!(host->identity->flags & SEGMENT_FROM_EXEC))
		from_ns = 0;
	coverage->closed_ns += start_ns - MIN(start_ns, from_ns);
}

void ring_coverage_note_close(struct ring_coverage *coverage, const struct host *host)
{
	pid_t pid = host->process.pid;

	coverage->closed_ns += since_start(host, reach_ns(host));
	coverage->has_chosen_gap |= host->status.state == SEGMENT_PAUSED ||
				    (host->status.state == SEGMENT_STOPPED &&
				     !host->status.counters[COUNTER_FILTER_FORBIDS]);
	coverage->has_explained_gap |= host->status.counters[COUNTER_FILTER_FORBIDS] != 0;
	if (!pid)
		return;
	coverage->ends[pid % COVERAGE_RECENT_ENDS].pid = pid;
	/* One that has exited leaves nothing but the kernel's work of ending it. */
	coverage->ends[pid % COVERAGE_RECENT_ENDS].reach_ns =
		host->status.state == SEGMENT_EXITED ? UINT64_MAX : reach_ns(host);
}

uint64_t ring_coverage_total_ns(const struct ring_folder *folder)
{
	uint64_t total_ns = folder->coverage.closed_ns;
	struct ring *ring;

	if (folder->coverage.has_chosen_gap || folder->retry_ns)
		return UINT64_MAX;
	cds_list_for_each_entry (ring, &folder->open_rings, open_link) {
		const struct host *host = ring->host;
		uint64_t clock_ns = process_cpu_ns(&host->process);

		/* Out of our sight, its last records may be on their way. */
		if (!clock_ns && (host->status.state == SEGMENT_PAUSED ||
				  (!host->ended && !host_records(host, PROFILE_CPU))))
			return UINT64_MAX;
		if (!clock_ns)
			clock_ns = reach_ns(host) +
				   (host->status.threads + 1UL) *
					   ledger_thread_slack_ns(host->status.period_ns);
		total_ns += since_start(host, MAX(clock_ns, reach_ns(host)));
		if (!ring->progress.totals.start_booked)
			total_ns += host->identity->cpu_at_start_ns;
	}
	return total_ns;
}

uint64_t ring_coverage_lack_ns(struct ring_folder *folder, pid_t pid, uint64_t cpu_ns)
{
	uint64_t namespace = process_pid_namespace(pid);
	struct ring *ring;

	if (folder->wants_scan)
		return 0;
	cds_list_for_each_entry (ring, &folder->open_rings, open_link)
		if (ring->host->process.pid
			    ? ring->host->process.pid == pid
			    : !namespace || ring->host->identity->pid_namespace == namespace ||
				      !ring->host->identity->pid_namespace)
			return 0;
	if (folder->coverage.ends[pid % COVERAGE_RECENT_ENDS].pid != pid)
		return cpu_ns;
	return cpu_ns - MIN(cpu_ns, folder->coverage.ends[pid % COVERAGE_RECENT_ENDS].reach_ns);
}

void ring_coverage_leave_out(struct ring_folder *folder, pid_t pid, uint64_t cpu_ns)
{
	exec_chains_remember(
		&folder->chains,
		&(struct segment_identity){.pid = (uint32_t)pid,
					   .pid_namespace = process_own_pid_namespace()},
		cpu_ns);
}
