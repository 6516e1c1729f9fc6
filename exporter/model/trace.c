#include "exporter/model/trace.h"
#include "exporter/model/cpu_mode.h"
#include "exporter/model/span.h"
#include "exporter/model/thread_state.h"

#include <inttypes.h>
#include <sys/param.h>

/* The journal stores indexes into this, so only append. */
static const struct {
	enum memory_group group;
	unsigned figure;
	const char *name;
} counters[] = {
	{MEMORY_HEAP, HEAP_FIGURE_INUSE_BYTES, "Live heap"},
	{MEMORY_ALLOCATOR, ALLOCATOR_ALLOCATED, "Allocated, by the allocator"},
	{MEMORY_PROCESS, PROCESS_ANONYMOUS, "Anonymous and resident"},
	{MEMORY_PROCESS, PROCESS_RSS, "Resident set (RSS)"},
	{MEMORY_CGROUP, CGROUP_WORKING_SET, "The cgroup's working set"},
	{MEMORY_CGROUP, CGROUP_LIMIT, "The cgroup's limit"},
};

struct trace *trace_new(void)
{
	return memory_zeroed(1, sizeof(struct trace));
}

static void trace_fini(struct trace *trace)
{
	free(trace->entries.items);
	map_fini(&trace->threads);
	interner_fini(&trace->labels);
}

void trace_free(struct trace *trace)
{
	if (trace)
		trace_fini(trace);
	free(trace);
}

bool trace_has_spans(const struct trace *trace)
{
	return trace->labels.count > 0;
}

const struct trace_thread *trace_thread(const struct trace *trace, uint32_t id)
{
	return interner_key(&trace->threads.keys, id, NULL);
}

const char *trace_counter_name(uint32_t counter)
{
	return counter < sizeof counters / sizeof *counters ? counters[counter].name : "Memory";
}

static uint32_t copy_labels(struct trace *trace, const struct trace *other, uint32_t id,
			    const struct trace_changes *changes)
{
	AUTO(buffer) rewritten = {0};
	size_t size;
	const uint8_t *labels = interner_key(&other->labels, id, &size);

	if (!changes->rewrite_labels)
		return interner_add(&trace->labels, labels, size);
	changes->rewrite_labels(changes->context, labels, size, &rewritten);
	return interner_add(&trace->labels, rewritten.size ? rewritten.bytes : labels,
			    rewritten.size);
}

static void copy_entry(struct trace *trace, const struct trace *other, struct trace_entry entry,
		       const struct trace_changes *changes)
{
	size_t size;
	const void *thread = interner_key(&other->threads.keys, entry.thread, &size);

	if (entry.time_ns <= trace->cut_ns)
		return;
	entry.thread = interner_add(&trace->threads.keys, thread, size);
	if (entry.kind == TRACE_SPAN)
		entry.subject = copy_labels(trace, other, entry.subject, changes);
	else if (trace_entry_has_sample(&entry) && changes->samples)
		entry.subject = changes->samples[entry.subject];
	*array_append(&trace->entries) = entry;
}

static int compare_times(const void *left, const void *right)
{
	uint64_t left_ns = *(const uint64_t *)left;
	uint64_t right_ns = *(const uint64_t *)right;

	return (left_ns > right_ns) - (left_ns < right_ns);
}

static uint64_t first_quartile_ns(const struct trace *trace)
{
	size_t count = trace->entries.count;
	AUTO_FREE uint64_t *times_ns = memory_resize(NULL, count, sizeof *times_ns);

	for (size_t i = 0; i < count; i++)
		times_ns[i] = trace->entries.items[i].time_ns;
	qsort(times_ns, count, sizeof *times_ns, compare_times);
	return times_ns[count / 4];
}

void trace_forget_earliest(struct trace *trace)
{
	if (!trace->entries.count)
		return;

	/* A copy also leaves behind the threads and labels that only those entries had. */
	struct trace kept = {.cut_ns = MAX(trace->cut_ns, first_quartile_ns(trace))};
	for (size_t i = 0; i < trace->entries.count; i++) {
		copy_entry(&kept, trace, trace->entries.items[i], &(struct trace_changes){0});
		if (i < trace->journaled)
			kept.journaled = kept.entries.count;
	}
	trace_fini(trace);
	*trace = kept;
}

/* Ids from before the call are void. */
static void make_room(struct trace *trace)
{
	while (trace->entries.count >= TRACE_MAX_ENTRIES ||
	       (trace->entries.count &&
		trace->threads.keys.memory_bytes + trace->labels.memory_bytes >
			TRACE_MAX_TABLE_BYTES))
		trace_forget_earliest(trace);
}

void trace_merge(struct trace *trace, const struct trace *other, size_t first,
		 struct trace_changes changes)
{
	trace->cut_ns = MAX(trace->cut_ns, other->cut_ns);
	for (size_t i = first; i < other->entries.count; i++) {
		make_room(trace);
		copy_entry(trace, other, other->entries.items[i], &changes);
	}
}

static uint32_t add_thread(struct trace *trace, const struct host *host, uint32_t tid)
{
	const struct segment_identity *identity = host->identity;
	struct {
		uint64_t pid_namespace;
		uint32_t pid;
		uint32_t tid;
		char app[SEGMENT_APP_BYTES];
	} key = {identity->pid_namespace, identity->pid, tid, ""};
	size_t app_bytes = strnlen(identity->app, sizeof key.app);

	memcpy(key.app, identity->app, app_bytes);
	return interner_add(&trace->threads.keys, &key, sizeof(struct trace_thread) + app_bytes);
}

/* A long wait comes in pieces. Joining them here keeps idle threads from filling the trace. */
static bool extend_last_interval(struct trace *trace, const struct trace_entry *entry)
{
	uint32_t *number = array_at(&trace->threads, entry->thread);
	struct trace_entry *last = *number ? &trace->entries.items[*number - 1] : NULL;
	uint64_t start_ns = trace_entry_start_ns(entry);

	if (!last || last->subject != entry->subject || last->detail != entry->detail ||
	    entry->time_ns < last->time_ns ||
	    MAX(start_ns, last->time_ns) - MIN(start_ns, last->time_ns) > TRACE_ROUNDING_NS) {
		*number = (uint32_t)trace->entries.count + 1;
		return false;
	}
	last->amount += entry->time_ns - last->time_ns;
	last->time_ns = entry->time_ns;
	return true;
}

/* A span's labels become its subject. */
static void add_entry(struct trace *trace, const struct host *host, uint32_t tid,
		      struct trace_entry entry, const struct buffer *span_labels)
{
	make_room(trace);
	/* Perfetto's times are signed. */
	if (entry.time_ns <= trace->cut_ns || entry.time_ns > INT64_MAX)
		return;
	entry.thread = add_thread(trace, host, tid);
	if (span_labels)
		entry.subject = interner_add(&trace->labels, span_labels->bytes, span_labels->size);
	if (entry.kind != TRACE_INTERVAL || !extend_last_interval(trace, &entry))
		*array_append(&trace->entries) = entry;
}

static uint64_t length_of(const struct event *event)
{
	return event->time_ns - MIN(event->since_ns, event->time_ns);
}

/* From the event's own tags, since a window may fold its labels. */
static enum thread_state state_of(const struct event *event)
{
	enum thread_state state = THREAD_UNKNOWN;
	struct tag_view tag;

	for (size_t offset = 0; tag_next(event->tags, event->tag_bytes, &offset, &tag);)
		if (tag.header.kind == TAG_TEXT && label_has_key(&tag, LABEL_THREAD_STATE))
			state = thread_state_named(tag.value, tag.header.value_bytes);
	return state;
}

static void add_stack(struct trace *trace, uint32_t sample, const struct event *event)
{
	struct trace_entry entry = {
		event->time_ns, MIN(event->weight, event->time_ns), .subject = sample,
		.kind = TRACE_STACK,
		.detail = trace_stack_detail(event_cpu_mode(event), event->host->period_ns)};

	if (!(event->stack->flags & RECORD_UNSAMPLED))
		add_entry(trace, event->host, event->tid, entry, NULL);
}

static void add_wall_time(struct trace *trace, uint32_t sample, const struct event *event)
{
	struct trace_entry entry = {event->time_ns, length_of(event), .subject = sample,
				    .kind = TRACE_INTERVAL, .detail = state_of(event)};

	if (!entry.amount) {
		entry.kind = TRACE_WALL_SUM;
		entry.amount = event->weight;
	}
	if (entry.amount)
		add_entry(trace, event->host, event->tid, entry, NULL);
	/* The same timers would have given a CPU profile its samples. */
	if (entry.detail == THREAD_RUNNING && !host_records(event->host, PROFILE_CPU))
		add_stack(trace, sample, event);
}

void trace_add_sample(struct trace *trace, uint32_t sample, const struct event *event)
{
	if (event->type != PROFILE_CPU && event->type != PROFILE_WALL)
		return;
	if (event->kind == EVENT_LOST)
		add_entry(trace, event->host, 0,
			  (struct trace_entry){event->time_ns, event->weight, .subject = sample,
					       .kind = TRACE_LOST},
			  NULL);
	if (event->kind != EVENT_SAMPLE || !event->tid)
		return;
	if (event->type == PROFILE_CPU)
		add_stack(trace, sample, event);
	else
		add_wall_time(trace, sample, event);
}

/* What `ringprof replay --spans` would tell of it. */
static void describe_span(const struct event *event, struct buffer *labels)
{
	struct span_names names;
	struct span_times times;
	char count[32];

	span_get_names(event, &names);
	label_append_text(labels, LABEL_SPAN_ID, names.id);
	if (span_get_times(event, &times))
		label_append_text(
			labels, "on_cpu",
			measure_format(measure_weight(PROFILE_CPU), (double)times.cpu_ns).text);
	if (event->span.ref.flags & SPAN_OPEN)
		label_append_text(labels, "unfinished", "true");
	snprintf(count, sizeof count, "%" PRIu64 " spans", event->size.records);
	if (event->size.records > 1)
		label_append_text(labels, "stands_for", count);
}

static void add_span(struct trace *trace, const struct event *event)
{
	AUTO(buffer) labels = {0};
	struct trace_entry entry = {event->time_ns, length_of(event), .kind = TRACE_SPAN,
				    .detail = (uint32_t)span_key_of(event->span.ref).place};

	if (event->span.ref.flags & SPAN_OPEN)
		entry.detail |= TRACE_SPAN_OPEN;
	host_labels(event->host, event->tid, event->tags, event->tag_bytes, &labels);
	describe_span(event, &labels);
	add_entry(trace, event->host, event->tid, entry, &labels);
}

static void add_counters(struct trace *trace, const struct event *event)
{
	for (uint32_t i = 0; i < sizeof counters / sizeof *counters; i++) {
		const struct memory_figures *figures = &event->figures->groups[counters[i].group];

		if (figures_have(figures, counters[i].figure))
			add_entry(trace, event->host, 0,
				  (struct trace_entry){figures->time_ns,
						       figures->values[counters[i].figure],
						       .subject = i, .kind = TRACE_COUNTER},
				  NULL);
	}
}

void trace_add_event(struct trace *trace, const struct event *event)
{
	if (event->kind == EVENT_SPAN)
		add_span(trace, event);
	else if (event->kind == EVENT_SPANS_LOST)
		add_entry(trace, event->host, 0,
			  (struct trace_entry){event->time_ns, event->size.records,
					       .kind = TRACE_LOST_SPANS},
			  NULL);
	else if (event->kind == EVENT_MEMORY_FIGURES)
		add_counters(trace, event);
}
