#include "exporter/source/files/file_source.h"
#include "exporter/base/log.h"
#include "exporter/capture/event_chunk.h"
#include "exporter/source/files/filter.h"
#include "exporter/source/files/seen.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MAX_SEEN_BYTES ((size_t)1 << 30)

enum thread_mark {
	THREAD_ADMITTED = 1,
	THREAD_REFUSED,
};

struct walk {
	struct replay_inputs *inputs;
	const struct replay_filter *filter;
	struct walk_span span;
	const struct walk_visitor *visitor;
	bool quiet;
	struct sample_decoder *decoder;
	struct seen seen;
	struct seen held;           /* the samples of all the files, found at the first loss */
	struct snapshots snapshots; /* likewise, or at the first snapshot */
	bool has_previewed;
	struct seen seen_inuse; /* each snapshot as if it were a process */
	uint64_t done_bytes;
	uint64_t partial_samples;
	uint64_t noted_process; /* the serial of the last whose types were noted */
};

static uint64_t share_of(uint64_t value, uint64_t part, uint64_t whole)
{
	__extension__ typedef unsigned __int128 wide;

	return (uint64_t)((wide)value * part / whole);
}

static void resize_booking(struct tap_event *event, struct tap_totals size)
{
	if (event->size.weight)
		event->booked_weight =
			share_of(event->booked_weight, size.weight, event->size.weight);
	event->size = size;
}

/* How much of a booking had come to pass at a moment within its stretch, at an even pace. */
static struct tap_totals passed_at(const struct tap_event *event, uint64_t time_ns)
{
	uint64_t part_ns = time_ns - event->since_ns;
	uint64_t whole_ns = event->time_ns - event->since_ns;
	uint64_t records = share_of(event->size.records, part_ns, whole_ns);

	if (event->size.records == 0)
		return (struct tap_totals){0, share_of(event->size.weight, part_ns, whole_ns)};
	return (struct tap_totals){records,
				   share_of(event->size.weight, records, event->size.records)};
}

/* Leaves what is new of a booking and lies within the span. False when nothing does. A part keeps
 * its place in the lane, so that a capture of it still overlaps the whole. */
static bool trim_booking(struct tap_event *event, struct tap_totals fresh, struct walk_span span)
{
	uint64_t from_ns = MAX(event->since_ns, span.from_ns);
	uint64_t to_ns = MIN(event->time_ns, span.to_ns);

	if (from_ns > to_ns)
		return false;
	if (fresh.records != event->size.records || fresh.weight != event->size.weight) {
		resize_booking(event, fresh);
		event->lane = TAP_LANE_UNNUMBERED;
	}
	if (to_ns - from_ns < event->time_ns - event->since_ns) {
		struct tap_totals from = passed_at(event, from_ns);
		struct tap_totals to = passed_at(event, to_ns);

		event->before.records += from.records;
		event->before.weight += from.weight;
		resize_booking(event, (struct tap_totals){to.records - from.records,
							  to.weight - from.weight});
	}
	event->since_ns = from_ns;
	event->time_ns = to_ns;
	return event->kind == TAP_END || event->size.records || event->size.weight;
}

static void set_marks(struct walk *walk, const struct decoded_event *event)
{
	struct decoded_thread *thread = event->thread;
	struct decoded_process *process = thread->process;

	if (!thread->mark)
		thread->mark = filter_admits(walk->filter,
					     sample_decoder_source(walk->decoder, event), thread)
				       ? THREAD_ADMITTED
				       : THREAD_REFUSED;
	if (!process->mark && process->serial)
		process->mark = seen_process(&walk->seen, process->identity.id);
}

static void hand_over(struct walk *walk, const struct decoded_event *event)
{
	if (!walk->visitor->event(walk->visitor->context, walk->decoder, event))
		walk->partial_samples++;
}

static void visit(struct walk *walk, const struct decoded_event *event)
{
	struct decoded_thread *thread = event->thread;
	struct decoded_process *process = thread->process;
	struct tap_totals fresh = event->tapped.size;
	struct decoded_event trimmed;

	set_marks(walk, event);
	if (process->mark)
		fresh = seen_add(&walk->seen, process->mark, &event->tapped);
	if (thread->mark == THREAD_REFUSED)
		return;

	if (event->tapped.kind != TAP_RECORD) {
		trimmed = *event;
		if (!trim_booking(&trimmed.tapped, fresh, walk->span))
			return;
		event = &trimmed;
	} else if (fresh.records == 0 || event->tapped.time_ns < walk->span.from_ns ||
		   event->tapped.time_ns > walk->span.to_ns) {
		return;
	}
	hand_over(walk, event);
}

/* Errors and damage are left to the walk itself, which meets them too. */
static void preview_input(struct walk *walk, struct sample_decoder *decoder,
			  const struct replay_input *input)
{
	struct chunk_reader reader = replay_input_reader(input);
	struct seen *held = &walk->held;
	struct cursor payload;
	int result;

	while (seen_bytes(held) + walk->snapshots.keys.memory_bytes <= MAX_SEEN_BYTES &&
	       chunk_reader_next(&reader) > 0) {
		if (reader.header.kind != CHUNK_SAMPLES ||
		    chunk_reader_unpack(&reader, &payload) < 0)
			continue;
		sample_decoder_open(decoder, &reader.header, payload);
		for (const struct decoded_event *event;
		     (event = sample_decoder_next(decoder, &result));) {
			struct decoded_process *process = event->thread->process;

			snapshots_note(&walk->snapshots, event);
			if (event->tapped.kind != TAP_RECORD ||
			    event->tapped.type == PROFILE_INUSE || !process->serial)
				continue;
			if (!process->mark)
				process->mark = seen_process(held, process->identity.id);
			seen_add(held, process->mark, &event->tapped);
		}
	}
	chunk_reader_fini(&reader);
}

/* A pass of its own over all the files, which most recordings of CPU time never need. */
static void preview(struct walk *walk)
{
	if (walk->has_previewed)
		return;

	struct sample_decoder *decoder = sample_decoder_new(&walk->inputs->book);
	walk->snapshots = (struct snapshots){.from_ns = walk->span.from_ns,
					     .to_ns = walk->span.to_ns,
					     .start_ns = walk->inputs->start_ns,
					     .interval_ns = walk->visitor->interval_ns};
	for (size_t i = 0; i < walk->inputs->count; i++)
		preview_input(walk, decoder, &walk->inputs->items[i]);
	sample_decoder_free(decoder);
	walk->has_previewed = true;
}

static bool is_new_inuse(struct walk *walk, const struct decoded_event *event)
{
	uint64_t id[SEGMENT_ID_BYTES / sizeof(uint64_t)];

	memcpy(id, event->thread->process->identity.id, sizeof id);
	id[0] += event->tapped.time_ns;

	struct tap_totals fresh =
		seen_add(&walk->seen_inuse, seen_process(&walk->seen_inuse, (const uint8_t *)id),
			 &event->tapped);
	return fresh.records || fresh.weight;
}

static void visit_inuse(struct walk *walk, const struct decoded_event *event)
{
	struct decoded_event judged = *event;
	uint64_t time_ns = event->tapped.time_ns;

	preview(walk);
	set_marks(walk, event);
	judged.roles = (uint8_t)snapshots_roles(&walk->snapshots, event);
	if (!judged.roles && (time_ns < walk->span.from_ns || time_ns > walk->span.to_ns))
		return;
	/* Whatever tags are wanted, a snapshot supersedes the one before. */
	if (event->tapped.kind == TAP_SNAPSHOT || event->tapped.kind == TAP_CAVEAT
		    ? filter_admits_process(walk->filter, &event->thread->process->identity)
		    : event->thread->mark == THREAD_ADMITTED && is_new_inuse(walk, event))
		hand_over(walk, &judged);
}

typedef void event_visit(struct walk *walk, const struct decoded_event *event);

/* Passes on the parts of a booking that `known` lacks, each with its own numbers. */
static void visit_gaps(struct walk *walk, struct seen *known, const struct decoded_event *event,
		       event_visit *next)
{
	uint32_t process = seen_process(known, event->thread->process->identity.id);
	const struct tap_event *whole = &event->tapped;
	struct tap_event rest = *whole;
	struct decoded_event gap = *event;

	while (seen_take_gap(known, process, &rest, &gap.tapped)) {
		if (whole->size.weight)
			gap.tapped.booked_weight = share_of(
				whole->booked_weight, gap.tapped.size.weight, whole->size.weight);
		next(walk, &gap);
	}
}

static void visit_unseen(struct walk *walk, const struct decoded_event *event)
{
	visit_gaps(walk, &walk->seen, event, visit);
}

static void note_types(struct walk *walk, const struct decoded_process *process)
{
	if (!walk->visitor->recorded_types || !process->serial ||
	    process->serial == walk->noted_process)
		return;
	walk->noted_process = process->serial;
	if (filter_admits_process(walk->filter, &process->identity))
		*walk->visitor->recorded_types |=
			profile_types_recorded(process->identity.profiles);
}

static void split_and_visit(struct walk *walk, const struct decoded_event *event)
{
	const struct tap_event *tapped = &event->tapped;

	note_types(walk, event->thread->process);
	if (tapped->kind != TAP_END && walk->filter->omitted_types & TYPE_BIT(tapped->type))
		return;
	if (tapped->type == PROFILE_INUSE) {
		visit_inuse(walk, event);
	} else if (tapped->kind == TAP_RECORD || tapped->lane == TAP_LANE_UNNUMBERED ||
		   tapped->size.records == 0 || !event->thread->process->serial) {
		visit(walk, event);
	} else if (tapped->lane >= TAP_LANE_DROPPED) {
		visit_unseen(walk, event);
	} else {
		/* What a ring had overwritten when one file was made, another may hold. */
		preview(walk);
		visit_gaps(walk, &walk->held, event, visit_unseen);
	}
}

static int walk_chunk(struct walk *walk, struct replay_input *input, struct chunk_reader *reader)
{
	struct cursor payload;
	int result = chunk_reader_unpack(reader, &payload);

	if (result == 0) {
		sample_decoder_open(walk->decoder, &reader->header, payload);
		for (const struct decoded_event *event;
		     (event = sample_decoder_next(walk->decoder, &result));)
			split_and_visit(walk, event);
	}
	if (seen_bytes(&walk->seen) + seen_bytes(&walk->held) + seen_bytes(&walk->seen_inuse) +
			    walk->snapshots.keys.memory_bytes >
		    MAX_SEEN_BYTES ||
	    stored_names_is_full(&walk->inputs->book))
		return -EFBIG;
	if (result == -EBADMSG && !walk->quiet) {
		log_message(LOG_WARNING,
			    "%s is damaged: a chunk is malformed, and up to %u samples are lost",
			    input->path, reader->header.samples);
		input->damage.bytes += reader->header.packed_bytes;
	}
	return result == -EBADMSG ? 0 : result;
}

static void walk_memory(const struct walk *walk, struct chunk_reader *reader)
{
	uint64_t time_ns = reader->header.start_ns;
	struct segment_identity identity;
	struct memory_reading reading;
	struct cursor payload;

	if (time_ns >= walk->span.from_ns && time_ns <= walk->span.to_ns &&
	    chunk_reader_unpack(reader, &payload) == 0 &&
	    memory_chunk_read(&payload, &identity, &reading) &&
	    filter_admits_process(walk->filter, &identity))
		walk->visitor->memory(walk->visitor->context, &identity, &reading);
}

static int walk_input(struct walk *walk, struct replay_input *input, struct error *error)
{
	const struct walk_visitor *visitor = walk->visitor;
	struct chunk_reader reader = replay_input_reader(input);
	int refusal = 0;
	int result;

	while ((result = chunk_reader_next(&reader)) > 0) {
		if (reader.header.kind == CHUNK_MEMORY && visitor->memory)
			walk_memory(walk, &reader);
		if (reader.header.kind != CHUNK_SAMPLES)
			continue;
		if (visitor->chunk)
			refusal = visitor->chunk(visitor->context, &reader.header,
						 walk->done_bytes + reader.offset);
		if (refusal < 0 || (result = walk_chunk(walk, input, &reader)) < 0)
			break;
	}
	chunk_reader_fini(&reader);
	walk->done_bytes += input->bytes;
	return result < 0 ? replay_input_fail(input, result, error) : refusal;
}

static int walk_all(struct walk *walk, struct error *error)
{
	int result = 0;

	walk->decoder = sample_decoder_new(&walk->inputs->book);
	for (size_t i = 0; i < walk->inputs->count && result == 0; i++)
		result = walk_input(walk, &walk->inputs->items[i], error);
	if (walk->partial_samples)
		log_message(LOG_WARNING,
			    "%" PRIu64 " samples refer to what damaged chunks held, so they are "
			    "[incomplete], have [unknown] frames or lack their tags",
			    walk->partial_samples);
	sample_decoder_free(walk->decoder);
	seen_fini(&walk->seen);
	seen_fini(&walk->held);
	seen_fini(&walk->seen_inuse);
	snapshots_fini(&walk->snapshots);
	return result;
}

int walk_events(struct replay_inputs *inputs, const struct replay_filter *filter,
		struct walk_span span, const struct walk_visitor *visitor, struct error *error)
{
	struct walk walk = {.inputs = inputs, .filter = filter, .span = span, .visitor = visitor};

	return walk_all(&walk, error);
}

static bool stretch_span(void *context, struct sample_decoder *decoder,
			 const struct decoded_event *event)
{
	struct walk_span *span = context;

	(void)decoder;
	span->from_ns = MIN(span->from_ns, event->tapped.time_ns);
	span->to_ns = MAX(span->to_ns, event->tapped.time_ns);
	return true;
}

static uint64_t on_day_of(struct replay_time time, uint64_t reference_ns, int days_later)
{
	time_t seconds = (time_t)(reference_ns / NS_PER_SECOND) + time.zone_seconds;
	struct tm day;

	if (!(time.has_zone ? gmtime_r(&seconds, &day) : localtime_r(&seconds, &day)))
		return 0;
	seconds = (time_t)(time.ns / NS_PER_SECOND);
	day = (struct tm){.tm_year = day.tm_year,
			  .tm_mon = day.tm_mon,
			  .tm_mday = day.tm_mday + days_later,
			  .tm_hour = (int)(seconds / 3600),
			  .tm_sec = (int)(seconds % 3600),
			  .tm_isdst = -1};
	seconds = time.has_zone ? timegm(&day) - time.zone_seconds : mktime(&day);
	return (uint64_t)MAX(seconds, 0) * NS_PER_SECOND + time.ns % NS_PER_SECOND;
}

/* The first such time within the span, or else the nearest to it. */
static uint64_t find_time_of_day(struct replay_time time, struct walk_span span)
{
	int days_later = on_day_of(time, span.from_ns, 0) < span.from_ns;
	uint64_t after_ns = on_day_of(time, span.from_ns, days_later);
	uint64_t before_ns = on_day_of(time, span.from_ns, days_later - 1);

	return after_ns <= span.to_ns || after_ns - span.to_ns < span.from_ns - before_ns
		       ? after_ns
		       : before_ns;
}

static uint64_t moment(struct replay_time time, struct walk_span whole, uint64_t unset_ns)
{
	switch (time.kind) {
	case REPLAY_TIME_ABSOLUTE:
		return time.ns;
	case REPLAY_TIME_AFTER_START:
		return MIN(whole.from_ns, INT64_MAX) + MIN(time.ns, INT64_MAX);
	case REPLAY_TIME_BEFORE_END:
		return whole.to_ns - MIN(time.ns, whole.to_ns);
	case REPLAY_TIME_OF_DAY:
		return find_time_of_day(time, whole);
	default:
		return unset_ns;
	}
}

int walk_find_span(struct replay_inputs *inputs, const struct replay_filter *filter,
		   struct walk_span *span, struct error *error)
{
	struct walk_span whole = {inputs->start_ns, inputs->end_ns};
	int result = 0;

	/* The last seconds of a process that died are not those of the file. */
	if ((filter->apps.count || filter->pids.count) &&
	    (filter->from.kind > REPLAY_TIME_ABSOLUTE || filter->to.kind > REPLAY_TIME_ABSOLUTE)) {
		struct replay_filter processes = {.apps = filter->apps, .pids = filter->pids};
		struct walk_visitor visitor = {.event = stretch_span, .context = &whole};
		struct walk walk = {.inputs = inputs,
				    .filter = &processes,
				    .span = {0, UINT64_MAX},
				    .visitor = &visitor,
				    .quiet = true};

		whole = (struct walk_span){UINT64_MAX, 0};
		result = walk_all(&walk, error);
	}
	span->from_ns = moment(filter->from, whole, 0);
	if (filter->to.kind == REPLAY_TIME_OF_DAY)
		whole.from_ns = MAX(whole.from_ns, span->from_ns);
	span->to_ns = moment(filter->to, whole, UINT64_MAX);
	return result;
}
