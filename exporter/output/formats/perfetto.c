#include "exporter/output/formats/perfetto.h"
#include "exporter/base/text.h"
#include "exporter/model/cpu_mode.h"
#include "exporter/model/path_text.h"
#include "exporter/model/thread_state.h"
#include "exporter/model/wait_site.h"
#include "exporter/output/formats/perfetto_ids.h"
#include "exporter/output/formats/perfetto_writer.h"

#include <inttypes.h>
#include <sys/param.h>

#define LABEL_THREAD_NAME "thread_name"
/* Twice the entries, so that a full trace of ordinary samples is never thinned. */
#define MAX_SAMPLES (2.0 * TRACE_MAX_ENTRIES)

/* Functions are ids in the function_names. */
struct sample_site {
	bool is_known;
	enum wait_kind kind;
	uint32_t function;
	uint32_t call;
	uint32_t start_function; /* 1 + the program's outermost one, or 0 */
	const char *executable;  /* its path, if the stack has a frame in it */
};

struct process {
	uint64_t track_id;      /* 0 until it is written */
	const char *executable; /* the last that its stacks show, since it may call exec; or NULL */
	uint64_t executable_ns;
};

struct encoder {
	const struct profile *profile;
	const struct trace *trace;
	struct function_names names;
	struct wait_sites sites;
	struct sample_site *sample_sites; /* by sample */
	struct perfetto_writer *writer;
	struct perfetto_ids *ids;                  /* by thread */
	struct process *processes;                 /* by the number in `ids` */
	ARRAY(struct perfetto_argument) arguments; /* of the mark at hand */
	double sample_ns;       /* the weight that each written sample stands for */
	double carried_samples; /* what rounding has left over, from -0.5 to 0.5 */
};

/* Entries of one thread. Those of one kind lie together, in the order of their starts. */
struct entries {
	const struct trace_entry *first;
	const struct trace_entry *end;
};

static const char *executable_of(const struct profile *profile, uint32_t sample)
{
	size_t depth;
	const uint32_t *stack = profile_sample_stack(profile, sample, &depth);

	while (depth-- > 0) {
		uint32_t id = profile_location(profile, stack[depth])->mapping;

		if (id != PROFILE_NO_MAPPING && profile_mapping(profile, id)->is_executable)
			return profile_string(profile, profile_mapping(profile, id)->path);
	}
	return NULL;
}

static const struct sample_site *site_of(struct encoder *encoder, uint32_t sample)
{
	struct sample_site *known = &encoder->sample_sites[sample];

	if (!known->is_known) {
		struct wait_site site = wait_sites_find(&encoder->sites, sample);
		const uint32_t *stack = encoder->sites.stack.items;

		*known = (struct sample_site){
			true,
			site.kind,
			stack[site.function],
			stack[site.call],
			site.program_depth && site.is_whole ? 1 + stack[site.outermost] : 0,
			executable_of(encoder->profile, sample)};
	}
	return known;
}

static uint64_t start_of(const struct encoder *encoder, const struct trace_entry *entry)
{
	return MAX(trace_entry_start_ns(entry), encoder->trace->cut_ns);
}

static uint64_t add_named_track(struct encoder *encoder, uint64_t parent_id, const char *name)
{
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	track.name = (char *)name;
	return perfetto_write_track(encoder->writer, parent_id, &track);
}

static void add_argument(struct encoder *encoder, const char *name, const char *value)
{
	/* The tracks show these already. */
	static const char *const left_out[] = {LABEL_SERVICE_NAME, LABEL_THREAD_STATE,
					       LABEL_THREAD_NAME, "thread_id", "pid"};

	for (size_t i = 0; i < sizeof left_out / sizeof *left_out; i++)
		if (strcmp(name, left_out[i]) == 0)
			return;
	if (*name && *value)
		*array_append(&encoder->arguments) = (struct perfetto_argument){name, value};
}

/* The mark is valid until the next one is made. */
static struct perfetto_mark mark_of_sample(struct encoder *encoder, const char *name,
					   const struct trace_entry *entry)
{
	const struct profile *profile = encoder->profile;
	size_t count;
	const struct profile_label *labels = profile_sample_labels(profile, entry->subject, &count);

	encoder->arguments.count = 0;
	if (entry->detail == THREAD_BLOCKED)
		add_argument(encoder, "waits_for",
			     wait_kind_name(site_of(encoder, entry->subject)->kind));
	for (size_t i = 0; i < count; i++)
		add_argument(encoder, profile_string(profile, labels[i].key),
			     profile_string(profile, labels[i].value));
	return (struct perfetto_mark){name, perfetto_intern_stack(encoder->writer, entry->subject),
				      encoder->arguments.items, encoder->arguments.count};
}

/* As in the summary: the program's function, and for a wait the call that it made. For free(). */
static char *name_of_activity(struct encoder *encoder, const struct trace_entry *entry)
{
	const struct sample_site *site = site_of(encoder, entry->subject);
	const struct named_function *functions = encoder->names.functions;

	if (entry->detail != THREAD_BLOCKED || site->call == site->function)
		return memory_copy_string(functions[site->function].text);
	return memory_format("%s, in %s", functions[site->function].text,
			     functions[site->call].text);
}

static void begin_activity(struct encoder *encoder, uint64_t track_id, uint64_t time_ns,
			   const struct trace_entry *entry)
{
	AUTO_FREE char *name = name_of_activity(encoder, entry);
	struct perfetto_mark mark = mark_of_sample(encoder, name, entry);

	perfetto_write_begin(encoder->writer, track_id, time_ns, &mark);
}

/* A slice for each stretch in one state, and inside that a slice for each stretch at one stack.
 * Slices of a track must nest, so an interval never starts before the last has ended. */
static void write_intervals(struct encoder *encoder, uint64_t track_id, struct entries intervals)
{
	struct perfetto_writer *writer = encoder->writer;
	const struct trace_entry *last = NULL;

	for (const struct trace_entry *entry = intervals.first; entry < intervals.end; entry++) {
		uint64_t start_ns = start_of(encoder, entry);
		bool follows = last && start_ns <= last->time_ns + TRACE_ROUNDING_NS;
		bool keeps_state = follows && last->detail == entry->detail;
		bool keeps_stack = keeps_state && last->subject == entry->subject;

		if (follows)
			start_ns = last->time_ns;
		if (entry->time_ns <= start_ns)
			continue;
		if (last && !keeps_stack)
			perfetto_write_end(writer, track_id, last->time_ns);
		if (last && !keeps_state)
			perfetto_write_end(writer, track_id, last->time_ns);
		if (!keeps_state)
			perfetto_write_begin(
				writer, track_id, start_ns,
				&(struct perfetto_mark){.name = thread_state_name(entry->detail)});
		if (!keeps_stack)
			begin_activity(encoder, track_id, start_ns, entry);
		last = entry;
	}
	for (int depth = 0; last && depth < 2; depth++)
		perfetto_write_end(writer, track_id, last->time_ns);
}

/* Where in the last second such time lay is unknown, so it gets an instant and not a slice. */
static void write_wall_sums(struct encoder *encoder, uint64_t parent_id, struct entries sums)
{
	uint64_t track_id =
		add_named_track(encoder, parent_id, "Wall time, summed and stamped late");

	for (const struct trace_entry *entry = sums.first; entry < sums.end; entry++) {
		AUTO_FREE char *activity = name_of_activity(encoder, entry);
		AUTO_FREE char *name = memory_format(
			"%s %s: %s",
			measure_format(measure_weight(PROFILE_WALL), (double)entry->amount).text,
			thread_state_name(entry->detail), activity);
		struct perfetto_mark mark = mark_of_sample(encoder, name, entry);

		perfetto_write_instant(encoder->writer, track_id, entry->time_ns, &mark);
	}
}

static void write_losses(struct encoder *encoder, uint64_t parent_id, struct entries losses)
{
	uint64_t track_id = add_named_track(encoder, parent_id, "Lost samples");

	for (const struct trace_entry *entry = losses.first; entry < losses.end; entry++) {
		enum profile_type type = profile_sample(encoder->profile, entry->subject)->type;
		AUTO_FREE char *name = memory_format(
			"[lost] %s %s",
			measure_format(measure_weight(type), (double)entry->amount).text,
			profile_type_table[type].phrase);

		perfetto_write_instant(encoder->writer, track_id, entry->time_ns,
				       &(struct perfetto_mark){.name = name});
	}
}

static void write_lost_spans(struct encoder *encoder, uint64_t parent_id, struct entries losses)
{
	uint64_t track_id = add_named_track(encoder, parent_id, "Lost spans");

	for (const struct trace_entry *entry = losses.first; entry < losses.end; entry++) {
		AUTO_FREE char *name = memory_format("[lost] spans: %" PRIu64, entry->amount);

		perfetto_write_instant(encoder->writer, track_id, entry->time_ns,
				       &(struct perfetto_mark){.name = name});
	}
}

/* Perfetto's flame graphs count samples, so all must weigh the same: the shortest period, unless
 * that would make too many. */
static double weight_of_a_sample(const struct trace *trace)
{
	uint32_t period_ns = UINT32_MAX;
	double total_ns = 0;

	for (size_t i = 0; i < trace->entries.count; i++) {
		const struct trace_entry *entry = &trace->entries.items[i];

		if (entry->kind == TRACE_STACK && trace_stack_period_ns(entry)) {
			period_ns = MIN(period_ns, trace_stack_period_ns(entry));
			total_ns += (double)entry->amount;
		}
	}
	return MAX((double)period_ns, total_ns / MAX_SAMPLES);
}

static uint64_t count_samples(struct encoder *encoder, const struct trace_entry *entry)
{
	if (!trace_stack_period_ns(entry))
		return 1;
	encoder->carried_samples += (double)entry->amount / encoder->sample_ns;

	uint64_t count = (uint64_t)(encoder->carried_samples + 0.5);
	encoder->carried_samples -= (double)count;
	return count;
}

/* The samples of a heavy entry are spread over the time that it stands for, and end at its own. */
static void write_stacks(struct encoder *encoder, struct entries stacks)
{
	for (const struct trace_entry *entry = stacks.first; entry < stacks.end; entry++) {
		Perfetto__Sample sample = PERFETTO__SAMPLE__INIT;
		uint64_t count = count_samples(encoder, entry);

		if (!count)
			continue;
		PROTO_SET(sample, pid, encoder->ids[entry->thread].pid);
		PROTO_SET(sample, tid, encoder->ids[entry->thread].tid);
		PROTO_SET(sample, stack_id, perfetto_intern_stack(encoder->writer, entry->subject));
		if (trace_stack_mode(entry) != CPU_MODE_UNKNOWN)
			PROTO_SET(sample, cpu_mode,
				  trace_stack_mode(entry) == CPU_MODE_KERNEL
					  ? PERFETTO__SAMPLE__CPU_MODE__KERNEL
					  : PERFETTO__SAMPLE__CPU_MODE__USER);

		uint64_t step_ns = (entry->time_ns - start_of(encoder, entry)) / count;
		while (count-- > 0)
			perfetto_write_sample(encoder->writer, entry->time_ns - count * step_ns,
					      &sample);
	}
}

static void begin_span(struct encoder *encoder, uint64_t track_id, const struct trace_entry *entry)
{
	MAP(char *) values = {0}; /* by key, since the later of two entries wins */
	const char *name = "span";
	size_t best_rank = 0;
	struct tag_view tag;
	size_t size;
	const uint8_t *labels = interner_key(&encoder->trace->labels, entry->subject, &size);

	for (size_t offset = 0; tag_next(labels, size, &offset, &tag);) {
		AUTO_FREE char *key = text_repaired((const char *)tag.key, tag.header.key_bytes);
		char **value = map_at(&values, key, strlen(key));

		free(*value);
		*value = text_repaired((const char *)tag.value, tag.header.value_bytes);
	}
	encoder->arguments.count = 0;
	for (uint32_t id = 0; id < values.keys.count; id++) {
		const char *key = interner_key(&values.keys, id, &size);
		size_t rank = span_name_rank(key, size);

		add_argument(encoder, key, values.items[id]);
		if (rank > best_rank && *values.items[id]) {
			best_rank = rank;
			name = values.items[id];
		}
	}
	perfetto_write_begin(encoder->writer, track_id, start_of(encoder, entry),
			     &(struct perfetto_mark){name, 0, encoder->arguments.items,
						     encoder->arguments.count});
	for (uint32_t id = 0; id < values.keys.count; id++)
		free(values.items[id]);
	map_fini(&values);
}

/* Spans of one thread may overlap without nesting, so each goes to the first track that is free.
 * Perfetto shows tracks with one name and one parent as rows of one track. */
static void write_spans(struct encoder *encoder, uint64_t parent_id, struct entries spans)
{
	ARRAY(struct span_row {
		uint64_t track_id;
		uint64_t end_ns;
	})
	rows = {0};

	for (const struct trace_entry *entry = spans.first; entry < spans.end; entry++) {
		size_t index = 0;

		while (index < rows.count && rows.items[index].end_ns > start_of(encoder, entry))
			index++;

		struct span_row *row =
			index < rows.count ? &rows.items[index] : array_append(&rows);
		if (!row->track_id)
			row->track_id = add_named_track(encoder, parent_id, "Spans");
		begin_span(encoder, row->track_id, entry);
		perfetto_write_end(encoder->writer, row->track_id, entry->time_ns);
		row->end_ns = entry->time_ns;
	}
	free(rows.items);
}

static void write_counters(struct encoder *encoder, uint64_t parent_id, struct entries values)
{
	MAP(uint64_t) track_ids = {0}; /* by counter */

	for (const struct trace_entry *entry = values.first; entry < values.end; entry++) {
		uint64_t *track_id = map_at(&track_ids, &entry->subject, sizeof entry->subject);

		if (!*track_id) {
			Perfetto__Track track = PERFETTO__TRACK__INIT;
			Perfetto__Counter counter = PERFETTO__COUNTER__INIT;

			PROTO_SET(counter, unit, PERFETTO__COUNTER__UNIT__BYTES);
			track.counter = &counter;
			track.name = (char *)trace_counter_name(entry->subject);
			*track_id = perfetto_write_track(encoder->writer, parent_id, &track);
		}
		/* A reading repeats the figures that have not been gathered again since the last.
		 */
		if (entry == values.first || memcmp(entry, entry - 1, sizeof *entry) != 0)
			perfetto_write_counter(encoder->writer, *track_id, entry->time_ns,
					       (int64_t)MIN(entry->amount, INT64_MAX));
	}
	map_fini(&track_ids);
}

/* With the true number, if Perfetto gets another. For free(). */
static char *name_with_id(const char *name, const char *noun, uint32_t id, uint32_t shown_id)
{
	AUTO_FREE char *valid = text_repaired(name, strlen(name));

	if (id == shown_id)
		return memory_copy_string(valid);
	return memory_format("%s%s(%s %u)", valid, *valid ? " " : "", noun, id);
}

static void find_executables(struct encoder *encoder, struct entries entries)
{
	for (const struct trace_entry *entry = entries.first; entry < entries.end; entry++) {
		struct process *process = &encoder->processes[encoder->ids[entry->thread].process];
		const char *path = trace_entry_has_sample(entry)
					   ? site_of(encoder, entry->subject)->executable
					   : NULL;

		if (path && entry->time_ns >= process->executable_ns) {
			process->executable = path;
			process->executable_ns = entry->time_ns;
		}
	}
}

/* A program's children share its app, so that alone would not tell them apart. For free(). */
static char *name_of_process(const char *executable, const char *app)
{
	const char *name = executable ? path_tail(executable, 1) : "";

	if (!*name || strcmp(name, app) == 0)
		return memory_copy_string(app);
	return *app ? memory_format("%s (app %s)", name, app) : memory_copy_string(name);
}

static uint64_t process_track(struct encoder *encoder, uint32_t thread_id)
{
	const struct trace_thread *thread = trace_thread(encoder->trace, thread_id);
	struct perfetto_ids ids = encoder->ids[thread_id];
	struct process *known = &encoder->processes[ids.process];

	if (!known->track_id) {
		AUTO_FREE char *program = name_of_process(known->executable, thread->app);
		AUTO_FREE char *name = name_with_id(program, "pid", thread->pid, ids.pid);
		Perfetto__Track track = PERFETTO__TRACK__INIT;
		Perfetto__Process process = PERFETTO__PROCESS__INIT;

		PROTO_SET(process, pid, (int32_t)ids.pid);
		process.name = name;
		track.process = &process;
		known->track_id = perfetto_write_track(encoder->writer, 0, &track);
	}
	return known->track_id;
}

/* Its last label of that name. Without one, the function that all its stacks start in, or "". */
static const char *name_of_thread(struct encoder *encoder, struct entries entries)
{
	uint32_t label = 0, start_function = 0;
	uint64_t labelled_ns = 0;
	bool has_one_start = true;

	for (const struct trace_entry *entry = entries.first; entry < entries.end; entry++) {
		if (!trace_entry_has_sample(entry))
			continue;

		uint32_t value =
			profile_label_value(encoder->profile, entry->subject, LABEL_THREAD_NAME);
		uint32_t start = site_of(encoder, entry->subject)->start_function;
		if (value && entry->time_ns >= labelled_ns) {
			label = value;
			labelled_ns = entry->time_ns;
		}
		has_one_start &= !start || !start_function || start == start_function;
		start_function = start ? start : start_function;
	}
	if (!label && start_function && has_one_start) {
		const struct named_function *start = &encoder->names.functions[start_function - 1];

		/* An offset, such as git+0x1f100, says nothing about the thread. */
		if (!strstr(start->identity.name, "+0x"))
			return start->text;
	}
	return profile_string(encoder->profile, label);
}

static uint64_t thread_track(struct encoder *encoder, struct entries entries)
{
	uint32_t thread_id = entries.first->thread;
	struct perfetto_ids ids = encoder->ids[thread_id];
	uint64_t parent_id = process_track(encoder, thread_id);

	if (!ids.tid)
		return parent_id;

	AUTO_FREE char *name = name_with_id(name_of_thread(encoder, entries), "tid",
					    trace_thread(encoder->trace, thread_id)->tid, ids.tid);
	Perfetto__Track track = PERFETTO__TRACK__INIT;
	Perfetto__Thread thread = PERFETTO__THREAD__INIT;

	PROTO_SET(thread, pid, (int32_t)ids.pid);
	PROTO_SET(thread, tid, (int32_t)ids.tid);
	thread.name = *name ? name : NULL;
	track.thread = &thread;
	return perfetto_write_track(encoder->writer, parent_id, &track);
}

static void write_thread(struct encoder *encoder, struct entries entries)
{
	uint64_t track_id = thread_track(encoder, entries);

	for (struct entries part = {entries.first, entries.first}; part.first < entries.end;
	     part.first = part.end) {
		while (part.end < entries.end && part.end->kind == part.first->kind)
			part.end++;
		switch ((enum trace_kind)part.first->kind) {
		case TRACE_INTERVAL:
			write_intervals(encoder, track_id, part);
			break;
		case TRACE_SPAN:
			write_spans(encoder, track_id, part);
			break;
		case TRACE_WALL_SUM:
			write_wall_sums(encoder, track_id, part);
			break;
		case TRACE_STACK:
			write_stacks(encoder, part);
			break;
		case TRACE_LOST:
			write_losses(encoder, track_id, part);
			break;
		case TRACE_LOST_SPANS:
			write_lost_spans(encoder, track_id, part);
			break;
		case TRACE_COUNTER:
			write_counters(encoder, track_id, part);
			break;
		}
	}
}

#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* Of two that start together the longer comes first, so that a span lies above its children. */
static int compare_entries(const void *left_entry, const void *right_entry)
{
	const struct trace_entry *left = left_entry;
	const struct trace_entry *right = right_entry;
	const int orders[] = {
		COMPARE(left->thread, right->thread),
		COMPARE(left->kind, right->kind),
		COMPARE(trace_entry_start_ns(left), trace_entry_start_ns(right)),
		COMPARE(right->time_ns, left->time_ns),
	};

	for (size_t i = 0; i < sizeof orders / sizeof *orders; i++)
		if (orders[i])
			return orders[i];
	return memcmp(left, right, sizeof *left);
}

/* Of two reports of one span, whether the one that came later says more. */
static bool replaces(const struct trace_entry *later, const struct trace_entry *earlier)
{
	if ((later->detail ^ earlier->detail) & TRACE_SPAN_OPEN)
		return earlier->detail & TRACE_SPAN_OPEN;
	return later->time_ns >= earlier->time_ns;
}

/* Copies the entries to show, with each span once. Returns how many. */
static size_t choose_entries(const struct encoder *encoder, struct trace_entry *chosen)
{
	const struct trace *trace = encoder->trace;
	MAP(size_t) spans = {0}; /* 1 + an index into `chosen` */
	size_t count = 0;

	for (size_t i = 0; i < trace->entries.count; i++) {
		const struct trace_entry *entry = &trace->entries.items[i];

		if (entry->time_ns <= trace->cut_ns)
			continue;
		if (entry->kind != TRACE_SPAN) {
			chosen[count++] = *entry;
			continue;
		}

		/* Not by thread, since a span may end on another than it began on. */
		uint64_t key[] = {encoder->ids[entry->thread].process, trace_entry_start_ns(entry),
				  entry->detail & ~TRACE_SPAN_OPEN};
		size_t *number = map_at(&spans, key, sizeof key);
		if (!*number)
			*number = ++count;
		else if (!replaces(entry, &chosen[*number - 1]))
			continue;
		chosen[*number - 1] = *entry;
	}
	map_fini(&spans);
	return count;
}

static void write_threads(struct encoder *encoder)
{
	const struct trace *trace = encoder->trace;
	AUTO_FREE struct trace_entry *sorted =
		memory_resize(NULL, trace->entries.count, sizeof *sorted);
	size_t count = choose_entries(encoder, sorted);

	qsort(sorted, count, sizeof *sorted, compare_entries);
	find_executables(encoder, (struct entries){sorted, sorted + count});
	for (struct entries thread = {sorted, sorted}; thread.first < sorted + count;
	     thread.first = thread.end) {
		while (thread.end < sorted + count && thread.end->thread == thread.first->thread)
			thread.end++;
		write_thread(encoder, thread);
	}
}

void perfetto_encode(const struct profile *profile, struct buffer *out)
{
	static const struct trace no_trace;
	const struct trace *trace = profile->trace ? profile->trace : &no_trace;
	struct encoder encoder = {
		profile,
		trace,
		.sites.names = &encoder.names,
		.sample_sites = memory_zeroed(profile->samples.count, sizeof(struct sample_site)),
		.ids = perfetto_ids_choose(trace),
		.processes = memory_zeroed(trace->threads.keys.count, sizeof(struct process)),
		.sample_ns = weight_of_a_sample(trace),
	};
	uint64_t start_ns = trace->entries.count ? UINT64_MAX : profile->start_ns;

	for (size_t i = 0; i < trace->entries.count; i++)
		start_ns = MIN(start_ns, start_of(&encoder, &trace->entries.items[i]));
	function_names_init(&encoder.names, profile);
	encoder.writer = perfetto_writer_new(&encoder.names, start_ns, out);
	if (trace->cut_ns)
		perfetto_write_instant(
			encoder.writer, add_named_track(&encoder, 0, "ringprof"), trace->cut_ns,
			&(struct perfetto_mark){.name = "Earlier events were left out"});
	write_threads(&encoder);

	perfetto_writer_free(encoder.writer);
	wait_sites_fini(&encoder.sites);
	function_names_fini(&encoder.names);
	free(encoder.sample_sites);
	free(encoder.ids);
	free(encoder.processes);
	free(encoder.arguments.items);
}
