#include "exporter/source/rings/coverage.h"

#include <sys/param.h>

uint64_t coverage_reach_ns(const struct ring_source *source)
{
	return MAX(ring_source_covered_ns(source), ring_source_ring(source)->status.cpu_base_ns +
							   ring_source_totals(source)->cpu.used_ns);
}

static uint64_t since_start(const struct ring *ring, uint64_t clock_ns)
{
	return clock_ns - MIN(clock_ns, ring->identity->cpu_at_start_ns);
}

void coverage_note_start(struct coverage *coverage, const struct ring_source *source,
			 uint64_t from_ns)
{
	uint64_t start_ns = ring_source_ring(source)->identity->cpu_at_start_ns;

	/* A host that calls ringprof_start has chosen to leave out the time before that. */
	if (!(ring_source_ring(source)->identity->flags & SEGMENT_FROM_EXEC))
		from_ns = 0;
	coverage->closed_ns += start_ns - MIN(start_ns, from_ns);
}

void coverage_note_close(struct coverage *coverage, const struct ring_source *source)
{
	const struct ring *ring = ring_source_ring(source);
	const struct reader_status *status = &ring->status;

	coverage->closed_ns += since_start(ring, coverage_reach_ns(source));
	coverage->has_chosen_gap |=
		status->state == SEGMENT_PAUSED ||
		(status->state == SEGMENT_STOPPED && !status->counters[COUNTER_FILTER_FORBIDS]);
	coverage->ends[coverage->end_count++ % COVERAGE_RECENT_ENDS] = (struct ring_end){
		.process = process_id_of(ring->identity),
		.opened_ns = ring->opened_ns,
		/* After an exit, only the kernel's work of ending the process is left. */
		.reach_ns =
			status->state == SEGMENT_EXITED ? UINT64_MAX : coverage_reach_ns(source),
	};
}

uint64_t coverage_of_open_ring_ns(const struct ring_source *source)
{
	const struct ring *ring = ring_source_ring(source);
	uint64_t clock_ns = process_cpu_ns(&ring->process);

	if (!clock_ns && (ring->status.state == SEGMENT_PAUSED ||
			  (!ring->ended && !host_records(&ring->host, PROFILE_CPU))))
		return UINT64_MAX;
	/* Without the process's clock, allow for records that are still on their way. */
	if (!clock_ns)
		clock_ns = coverage_reach_ns(source) + ring_cpu_slack_ns(ring);
	return since_start(ring, MAX(clock_ns, coverage_reach_ns(source))) +
	       (ring_source_totals(source)->has_start ? 0 : ring->identity->cpu_at_start_ns);
}

uint64_t coverage_closed_reach_ns(const struct coverage *coverage, struct process_id process,
				  uint64_t start_ns)
{
	uint64_t furthest_ns = 0;

	for (size_t i = 0; i < MIN(coverage->end_count, COVERAGE_RECENT_ENDS); i++) {
		const struct ring_end *end = &coverage->ends[i];

		/* A ring from before the process started is another's. Containers that run in turn
		 * get the same PIDs, and the same inode for their namespace. */
		if (process_id_may_equal(end->process, process) && end->opened_ns >= start_ns)
			furthest_ns = MAX(furthest_ns, end->reach_ns);
	}
	return furthest_ns;
}
