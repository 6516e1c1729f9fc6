#include "exporter/source/files/sample_gaps.h"

#include <sys/param.h>

void sample_gaps_fini(struct sample_gaps *gaps)
{
	for (uint32_t i = 0; i < gaps->processes.keys.count; i++)
		free(gaps->processes.items[i].items);
	map_fini(&gaps->processes);
}

static void take(void *context, const struct event *event)
{
	struct sample_gaps *gaps = context;
	bool is_from_lane = event->lane < SEGMENT_MAX_LANES;

	if (!event->host->serial || event_is_gauge(event))
		return;

	struct process_gaps *process =
		map_at(&gaps->processes, event->host->identity->id, SEGMENT_ID_BYTES);
	if (event->kind == EVENT_LOST) {
		/* Records that found no lane are few and scattered, so they make no gap. */
		if (is_from_lane)
			*array_append(process) =
				(struct time_range){event->since_ns, event->time_ns};
		return;
	}

	/* A request begins some time before its first sample. */
	uint64_t slack_ns = cpu_thread_slack_ns(event->host->period_ns);
	uint64_t from_ns = event->time_ns > slack_ns ? event->time_ns - slack_ns : 1;

	from_ns = MIN(from_ns, MAX(event->since_ns, 1));
	if (!process->oldest_ns || from_ns < process->oldest_ns)
		process->oldest_ns = from_ns;
	process->has_first_record |= is_from_lane && event->before.records == 0;
	process->has_later_record |= is_from_lane && event->before.records > 0;
}

struct sink sample_gaps_sink(struct sample_gaps *gaps)
{
	return (struct sink){take, gaps, .kinds = EVENT_BIT(EVENT_SAMPLE) | EVENT_BIT(EVENT_LOST)};
}

static int earliest_first(const void *left, const void *right)
{
	const struct time_range *a = left, *b = right;

	return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

static void finish_process(struct process_gaps *process)
{
	size_t last = 0;

	/* A file that was made with a filter has no record of what its ring had lost. */
	if (process->has_later_record && !process->has_first_record)
		*array_append(process) = (struct time_range){0, process->oldest_ns};
	if (process->count == 0)
		return;

	struct time_range *ranges = process->items;
	qsort(ranges, process->count, sizeof *ranges, earliest_first);
	for (size_t i = 1; i < process->count; i++)
		if (ranges[i].from_ns <= ranges[last].to_ns)
			ranges[last].to_ns = MAX(ranges[last].to_ns, ranges[i].to_ns);
		else
			ranges[++last] = ranges[i];
	process->count = last + 1;
}

void sample_gaps_finish(struct sample_gaps *gaps)
{
	for (uint32_t i = 0; i < gaps->processes.keys.count; i++)
		finish_process(&gaps->processes.items[i]);
}

bool sample_gaps_touch(const struct sample_gaps *gaps, const struct event *span)
{
	const struct process_gaps *process =
		map_find(&gaps->processes, span->host->identity->id, SEGMENT_ID_BYTES);
	size_t low = 0;

	if (!process)
		return false;
	for (size_t high = process->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (process->items[middle].to_ns <= span->since_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low < process->count && process->items[low].from_ns < span->time_ns;
}
