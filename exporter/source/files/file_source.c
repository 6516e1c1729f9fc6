#include "exporter/source/files/file_source.h"
#include "exporter/base/log.h"
#include "exporter/capture/event_batch.h"
#include "exporter/capture/event_chunk.h"
#include "exporter/capture/sample_decoder.h"
#include "exporter/source/files/covered_time.h"
#include "exporter/source/files/reading_choice.h"
#include "exporter/source/files/seen.h"
#include "exporter/source/files/span_source.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MAX_SEEN_BYTES ((size_t)1 << 30)

static const struct sample_gaps no_gaps;

enum thread_mark {
	THREAD_ADMITTED = 1,
	THREAD_REFUSED,
	THREAD_DEPENDS_ON_SPAN, /* and so on the time of each sample */
};

/* One pass over all the files. */
struct pass {
	struct file_source *source;
	const struct replay_filter *filter;
	const struct sinks *sinks;
	bool is_quiet;
	struct sample_decoder *decoder;
	struct seen seen;
	struct seen seen_readings; /* each reading as if it were a process */
	struct covered_time covered;
	struct span_index spans;
	uint64_t done_bytes;
	uint64_t noted_serial; /* of the last host whose types were noted */
	uint32_t repeats;      /* how many times the event that was last admitted counts */

	/* From a preview of all the files, which is made at the first loss or heap reading. */
	bool has_previewed;
	struct seen stored; /* the samples that any of them holds */
	struct reading_choice readings;
};

static uint64_t repeat(uint64_t value, uint32_t times)
{
	return value > INT64_MAX / times ? INT64_MAX : value * times;
}

static void emit(const struct pass *pass, const struct event *event)
{
	uint64_t shift_ns = pass->source->shift_ns;
	bool is_repeated = pass->repeats > 1 && event->kind == EVENT_SAMPLE;

	if (!shift_ns && !is_repeated && event->host->serial) {
		sinks_emit(pass->sinks, event);
		return;
	}

	struct event changed = *event;
	changed.since_ns += shift_ns;
	changed.time_ns += shift_ns;
	if (is_repeated) {
		changed.size.records = repeat(event->size.records, pass->repeats);
		changed.size.weight = repeat(event->size.weight, pass->repeats);
		changed.weight = repeat(event->weight, pass->repeats);
	}
	/* Unknown hosts all look alike, so their lanes' numbers mean nothing. */
	if (!event->host->serial)
		changed.lane = LANE_UNNUMBERED;
	sinks_emit(pass->sinks, &changed);
}

static void resize(struct event *event, struct lane_totals size)
{
	if (event->size.weight)
		event->weight = profile_share(event->weight, size.weight, event->size.weight);
	event->size = size;
}

/* How much of the event had happened by a moment between its two times, at an even pace. */
static struct lane_totals size_until(const struct event *event, uint64_t time_ns)
{
	uint64_t part_ns = time_ns - event->since_ns;
	uint64_t whole_ns = event->time_ns - event->since_ns;
	uint64_t records = profile_share(event->size.records, part_ns, whole_ns);

	if (event->size.records == 0)
		return (struct lane_totals){0,
					    profile_share(event->size.weight, part_ns, whole_ns)};
	return (struct lane_totals){
		records, profile_share(event->size.weight, records, event->size.records)};
}

/* Cuts an event without a stack down to what is `fresh` and lies within the range. Returns false
 * when nothing is left. A part keeps its place in the lane, so that a capture of the part is still
 * seen to overlap a capture of the whole. */
static bool trim(struct event *event, struct lane_totals fresh, struct time_range range)
{
	uint64_t from_ns = MAX(event->since_ns, range.from_ns);
	uint64_t to_ns = MIN(event->time_ns, range.to_ns);

	if (from_ns > to_ns)
		return false;
	if (fresh.records != event->size.records || fresh.weight != event->size.weight) {
		resize(event, fresh);
		event->lane = LANE_UNNUMBERED;
	}
	if (to_ns - from_ns < event->time_ns - event->since_ns) {
		struct lane_totals from = size_until(event, from_ns);
		struct lane_totals to = size_until(event, to_ns);

		event->before.records += from.records;
		event->before.weight += from.weight;
		resize(event,
		       (struct lane_totals){to.records - from.records, to.weight - from.weight});
	}
	event->since_ns = from_ns;
	event->time_ns = to_ns;
	return event->kind == EVENT_HOST_ENDED || event->size.records || event->size.weight;
}

static bool is_in_range(const struct pass *pass, uint64_t time_ns)
{
	return time_ns >= pass->source->range.from_ns && time_ns <= pass->source->range.to_ns;
}

static enum thread_mark mark_of(const struct replay_filter *filter, const struct event *event)
{
	if (!filter_admits_thread(filter, event))
		return THREAD_REFUSED;
	return !filter_chooses_spans(filter) || filter_admits_by_span_label(filter, event)
		       ? THREAD_ADMITTED
		       : THREAD_DEPENDS_ON_SPAN;
}

/* The filter runs once for each thread, and its answer is kept in the thread's mark. */
static bool is_admitted(struct pass *pass, const struct decoded_event *decoded)
{
	pass->repeats = 1;
	if (!decoded->thread->mark)
		decoded->thread->mark = mark_of(pass->filter, &decoded->event);
	if (pass->filter->tags.count && !filter_admits_cpu_mode(pass->filter, &decoded->event))
		return false;
	if (decoded->thread->mark != THREAD_DEPENDS_ON_SPAN)
		return decoded->thread->mark == THREAD_ADMITTED;

	const struct indexed_span *span = span_index_select_sample(&pass->spans, &decoded->event);
	if (span && pass->filter->averages_spans)
		pass->repeats = span->count;
	return span != NULL;
}

/* A process's mark is its number in `seen`. Returns the part of the event's size that is new. */
static struct lane_totals see(struct seen *seen, const struct decoded_event *decoded)
{
	struct decoded_process *process = decoded->thread->process;

	if (!process->host.serial)
		return decoded->event.size;
	if (!process->mark)
		process->mark = seen_process(seen, process->identity.id);
	return seen_add(seen, process->mark, &decoded->event);
}

/* Emits what lies within the range, of this part of a sample that has a length. */
static void emit_part(void *context, const struct event *event, struct time_range part)
{
	const struct pass *pass = context;
	uint64_t from_ns = MAX(part.from_ns, pass->source->range.from_ns);
	uint64_t to_ns = MIN(part.to_ns, pass->source->range.to_ns);
	struct event cut = *event;

	if (from_ns >= to_ns)
		return;
	event_cut_sample(&cut, from_ns, to_ns);
	emit(pass, &cut);
}

static void visit(struct pass *pass, const struct decoded_event *decoded)
{
	const struct event *event = &decoded->event;
	struct lane_totals fresh = see(&pass->seen, decoded);

	if (!is_admitted(pass, decoded))
		return;
	if (event->kind != EVENT_SAMPLE) {
		struct event trimmed = *event;

		if (trim(&trimmed, fresh, pass->source->range))
			emit(pass, &trimmed);
	} else if (fresh.records && event->since_ns < event->time_ns) {
		covered_time_add(&pass->covered, decoded->thread->process->mark, event, emit_part,
				 pass);
	} else if (fresh.records && is_in_range(pass, event->time_ns)) {
		emit(pass, event);
	}
}

/* Errors and damage are left to the main pass, which meets them too. */
static void preview_input(struct pass *pass, struct sample_decoder *decoder,
			  const struct replay_input *input)
{
	struct chunk_reader reader = replay_input_reader(input);
	struct cursor payload;
	int result;

	while (seen_bytes(&pass->stored) + pass->readings.keys.memory_bytes <= MAX_SEEN_BYTES &&
	       chunk_reader_next(&reader) > 0) {
		if (reader.header.kind != CHUNK_SAMPLES ||
		    chunk_reader_unpack(&reader, &payload) < 0)
			continue;
		sample_decoder_open(decoder, &reader.header, payload);
		for (const struct decoded_event *decoded;
		     (decoded = sample_decoder_next(decoder, &result));) {
			if (decoded->event.kind != EVENT_SAMPLE)
				reading_choice_note(&pass->readings, &decoded->event);
			else if (!event_is_gauge(&decoded->event))
				see(&pass->stored, decoded);
		}
	}
	chunk_reader_fini(&reader);
}

/* Most recordings of CPU time never need this extra pass. */
static void preview(struct pass *pass)
{
	struct replay_inputs *inputs = pass->source->inputs;

	if (pass->has_previewed)
		return;

	struct sample_decoder *decoder = sample_decoder_new(&inputs->names);
	pass->readings = (struct reading_choice){pass->source->range, inputs->start_ns,
						 .interval_ns = pass->source->interval_ns};
	for (size_t i = 0; i < inputs->count; i++)
		preview_input(pass, decoder, &inputs->items[i]);
	sample_decoder_free(decoder);
	pass->has_previewed = true;
}

static bool is_new_in_reading(struct pass *pass, const struct event *event)
{
	uint64_t id[SEGMENT_ID_BYTES / sizeof(uint64_t)];

	memcpy(id, event->host->identity->id, sizeof id);
	id[0] += event->time_ns;

	struct lane_totals fresh =
		seen_add(&pass->seen_readings,
			 seen_process(&pass->seen_readings, (const uint8_t *)id), event);
	return fresh.records || fresh.weight;
}

static void visit_gauge(struct pass *pass, const struct decoded_event *decoded)
{
	struct event event = decoded->event;

	preview(pass);
	event.roles = reading_choice_roles(&pass->readings, &event);
	if (!event.roles && !is_in_range(pass, event.time_ns))
		return;
	/* A reading replaces the one before even if none of its samples has the wanted tags. */
	if (event.kind == EVENT_READING_END || event.kind == EVENT_READING_CAVEAT
		    ? filter_admits_process(pass->filter, event.host->identity)
		    : is_admitted(pass, decoded) && is_new_in_reading(pass, &event))
		emit(pass, &event);
}

/* Calls `next` for each run of the event's records that `known` lacks. */
static void visit_gaps(struct pass *pass, struct seen *known, const struct decoded_event *decoded,
		       void (*next)(struct pass *pass, const struct decoded_event *decoded))
{
	const struct event *whole = &decoded->event;
	uint32_t process = seen_process(known, whole->host->identity->id);
	struct event rest = *whole;
	struct decoded_event gap = *decoded;

	while (seen_take_gap(known, process, &rest, &gap.event)) {
		if (whole->size.weight)
			gap.event.weight = profile_share(whole->weight, gap.event.size.weight,
							 whole->size.weight);
		next(pass, &gap);
	}
}

static void visit_unseen(struct pass *pass, const struct decoded_event *decoded)
{
	visit_gaps(pass, &pass->seen, decoded, visit);
}

static void note_types(struct pass *pass, const struct host *host)
{
	if (!host->serial || host->serial == pass->noted_serial)
		return;
	pass->noted_serial = host->serial;
	if (filter_admits_process(pass->filter, host->identity))
		pass->source->recorded_types |= profile_types_recorded(host->identity->profiles);
}

static void take_decoded(struct pass *pass, const struct decoded_event *decoded)
{
	const struct event *event = &decoded->event;

	note_types(pass, event->host);
	if (event->kind != EVENT_HOST_ENDED && pass->filter->omitted_types & TYPE_BIT(event->type))
		return;
	if (event_is_gauge(event)) {
		visit_gauge(pass, decoded);
	} else if (event->kind == EVENT_SAMPLE || event->lane == LANE_UNNUMBERED ||
		   event->size.records == 0 || !event->host->serial) {
		visit(pass, decoded);
	} else if (event->lane >= SEGMENT_MAX_LANES) {
		visit_unseen(pass, decoded);
	} else {
		/* Records that were overwritten when one file was made may be in another. */
		preview(pass);
		visit_gaps(pass, &pass->stored, decoded, visit_unseen);
	}
}

static int read_samples(struct pass *pass, struct replay_input *input, struct chunk_reader *reader)
{
	struct cursor payload;
	int result = chunk_reader_unpack(reader, &payload);

	if (result == 0) {
		sample_decoder_open(pass->decoder, &reader->header, payload);
		for (const struct decoded_event *decoded;
		     (decoded = sample_decoder_next(pass->decoder, &result));)
			take_decoded(pass, decoded);
	}

	size_t bytes = seen_bytes(&pass->seen) + seen_bytes(&pass->stored) +
		       seen_bytes(&pass->seen_readings) + pass->readings.keys.memory_bytes +
		       covered_time_bytes(&pass->covered);
	if (bytes > MAX_SEEN_BYTES || stored_names_is_full(&pass->source->inputs->names))
		return -EFBIG;
	if (result == -EBADMSG && !pass->is_quiet) {
		log_message(LOG_WARNING,
			    "%s is damaged: a chunk is malformed, and up to %u samples are lost",
			    input->path, reader->header.samples);
		input->damage.bytes += reader->header.packed_bytes;
	}
	return result == -EBADMSG ? 0 : result;
}

static void read_event_chunk(const struct pass *pass, struct chunk_reader *reader)
{
	struct stored_event stored;
	struct cursor payload;

	if (is_in_range(pass, reader->header.start_ns) &&
	    chunk_reader_unpack(reader, &payload) == 0 &&
	    event_chunk_read(&reader->header, &payload, pass->source->shift_ns, &stored) &&
	    filter_admits_process(pass->filter, &stored.identity))
		sinks_emit(pass->sinks, &stored.event);
}

static int read_input(struct pass *pass, struct replay_input *input, struct error *error)
{
	const struct file_source *source = pass->source;
	struct chunk_reader reader = replay_input_reader(input);
	const struct chunk_header *header = &reader.header;
	int refusal = 0;
	int result;

	while ((result = chunk_reader_next(&reader)) > 0) {
		if (sinks_kinds(pass->sinks) & event_chunk_holds(header->kind))
			read_event_chunk(pass, &reader);
		if (header->kind != CHUNK_SAMPLES ||
		    !(sinks_kinds(pass->sinks) & EVENTS_IN_SAMPLE_CHUNKS))
			continue;
		if (source->before_chunk)
			refusal = source->before_chunk(source->context,
						       header->start_ns + header->span_ns / 2 +
							       source->shift_ns,
						       pass->done_bytes + reader.offset);
		if (refusal < 0 || (result = read_samples(pass, input, &reader)) < 0)
			break;
	}
	chunk_reader_fini(&reader);
	pass->done_bytes += input->bytes;
	return result < 0 ? replay_input_fail(input, result, error) : refusal;
}

static void warn_of_gaps(struct decoder_counts counts)
{
	if (counts.damaged_stacks)
		log_message(LOG_WARNING,
			    "%" PRIu64 " samples refer to what damaged chunks held, so they are "
			    "[incomplete], have [unknown] frames or lack their tags",
			    counts.damaged_stacks);
	if (counts.unknown_events)
		log_message(LOG_WARNING,
			    "skipped %" PRIu64 " events of a profile type from a newer ringprof",
			    counts.unknown_events);
}

static int index_spans(struct pass *pass, const struct sample_gaps *gaps, struct error *error)
{
	const struct replay_inputs *inputs = pass->source->inputs;

	if (!(sinks_kinds(pass->sinks) & EVENTS_OF_SPANS) && !filter_chooses_spans(pass->filter))
		return 0;
	if (span_index_build(&pass->spans, inputs, pass->filter, gaps) < 0)
		return error_set(error, -EFBIG,
				 "the files hold too many spans for one replay; give fewer files");
	if (pass->spans.malformed_chunks && !pass->is_quiet)
		log_message(LOG_WARNING,
			    "%zu chunks of spans are malformed, and their spans are lost",
			    pass->spans.malformed_chunks);
	return 0;
}

static int run_pass(struct file_source *source, const struct sinks *sinks,
		    const struct sample_gaps *gaps, bool is_quiet, struct error *error)
{
	static const struct replay_filter no_filter;
	struct replay_inputs *inputs = source->inputs;
	struct pass pass = {.source = source,
			    .filter = source->filter ? source->filter : &no_filter,
			    .sinks = sinks,
			    .is_quiet = is_quiet,
			    .decoder = sample_decoder_new(&inputs->names)};
	int result = index_spans(&pass, gaps, error);

	for (size_t i = 0; i < inputs->count && result == 0; i++)
		if (sinks_kinds(sinks) & ~EVENTS_OF_SPANS)
			result = read_input(&pass, &inputs->items[i], error);
	if (result == 0 && sinks_kinds(sinks) & EVENTS_OF_SPANS)
		span_source_emit(&(struct span_source){inputs, &pass.spans, pass.filter,
						       source->range, source->shift_ns},
				 sinks);
	source->has_thinned_spans = pass.spans.has_thinned_selected;
	span_index_fini(&pass.spans);
	if (!is_quiet)
		warn_of_gaps(sample_decoder_counts(pass.decoder));
	sample_decoder_free(pass.decoder);
	seen_fini(&pass.seen);
	seen_fini(&pass.stored);
	covered_time_fini(&pass.covered);
	seen_fini(&pass.seen_readings);
	map_fini(&pass.readings);
	return result;
}

/* Losses have no tags and belong to no span, so this pass filters only by process and type. */
static int find_gaps(const struct file_source *source, struct sample_gaps *gaps,
		     struct error *error)
{
	const struct replay_filter *filter = source->filter;
	struct replay_filter processes = {.omitted_types =
						  filter->omitted_types | profile_types_gauges(),
					  .apps = filter->apps,
					  .pids = filter->pids};
	struct file_source whole = {source->inputs, &processes, .range = TIME_RANGE_ALL};
	struct sink sink = sample_gaps_sink(gaps);
	int result = run_pass(&whole, ONLY_SINK(&sink), &no_gaps, true, error);

	sample_gaps_finish(gaps);
	return result;
}

int file_source_emit(struct file_source *source, const struct sinks *sinks, struct error *error)
{
	struct sample_gaps gaps = {0};
	int result = 0;

	if (source->filter && source->filter->averages_spans && source->inputs->has_spans)
		result = find_gaps(source, &gaps, error);
	if (result == 0)
		result = run_pass(source, sinks, &gaps, false, error);
	sample_gaps_fini(&gaps);
	return result;
}

static void widen_range(void *context, const struct event *event)
{
	struct time_range *range = context;

	range->from_ns = MIN(range->from_ns, event->time_ns);
	range->to_ns = MAX(range->to_ns, event->time_ns);
}

int file_source_find_range(struct file_source *source, struct error *error)
{
	const struct replay_filter *filter = source->filter;
	struct time_range recorded = {source->inputs->start_ns, source->inputs->end_ns};
	int result = 0;

	/* With --pid or --app, "the last 5 s" are those of that process, which may have died long
	 * before the file ends. */
	if ((filter->apps.count || filter->pids.count) &&
	    (filter->from.kind > REPLAY_TIME_ABSOLUTE || filter->to.kind > REPLAY_TIME_ABSOLUTE)) {
		struct replay_filter processes = {.apps = filter->apps, .pids = filter->pids};
		struct file_source whole = {source->inputs, &processes, .range = TIME_RANGE_ALL};
		struct sink sink = {widen_range, &recorded, .kinds = EVENTS_IN_SAMPLE_CHUNKS};

		recorded = (struct time_range){UINT64_MAX, 0};
		result = run_pass(&whole, ONLY_SINK(&sink), &no_gaps, true, error);
	}
	source->range = time_range_resolve(filter->from, filter->to, recorded);
	return result;
}
