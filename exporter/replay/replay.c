#include "exporter/replay/replay.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/output/files/output.h"
#include "exporter/replay/copies.h"
#include "exporter/replay/names.h"
#include "exporter/replay/pusher.h"
#include "exporter/service/output_thread.h"
#include "exporter/sink/heap_coverage.h"
#include "exporter/source/files/file_source.h"
#include "exporter/symbolize/naming.h"
#include "shm/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#define CLOSE_BYTES (WINDOW_MAX_BYTES - ((size_t)1 << 20))
#define SHORTCUT_BITS 18

/* Where a stack of a thread went in the window, to spare walking and hashing its frames again. */
struct shortcut {
	uint64_t thread; /* serial; 0 in a free slot */
	uint32_t window; /* as counted by the replay */
	uint32_t stack;  /* the node, and above it the type and the flags */
	uint32_t sample;
};

struct replay {
	const struct replay_plan *plan;
	struct replay_inputs inputs;
	struct replay_names names;
	struct rules *rules;
	uint64_t from_ns;
	uint64_t shift_ns; /* modulo 2^64 */
	bool matched;
	unsigned recorded_types; /* by the processes that the filter admits */

	struct window *window; /* NULL when only captures are written */
	uint32_t window_number;
	uint64_t nonce;
	struct shortcut *shortcuts;
	struct window *inuse; /* for the server: the snapshots of one interval, or NULL */
	uint64_t inuse_interval;
	struct inuse_coverage coverage;

	struct profile *run;
	struct label_table run_labels;
	struct pusher *pusher;
	struct replay_copies copies;
	int failure; /* of the server or a capture */
	struct error *error;
};

static void open_window(struct replay *replay)
{
	replay->window = window_new();
	replay->window->start_ns = UINT64_MAX;
	replay->window_number++;
	replay->nonce = 0;
	if (replay->run && replay->run->timeline)
		replay->window->timeline = timeline_new();
}

static void push(struct replay *replay, struct profile *profile, const struct window *window,
		 uint64_t seed)
{
	replay->failure = pusher_send(
		replay->pusher, profile,
		XXH3_64bits_withSeed(window->weights, sizeof window->weights, seed), replay->error);
}

static void close_window(struct replay *replay)
{
	struct naming_target targets[NAMING_MAX_TARGETS];
	struct window *window = replay->window;
	struct profile *pushed = NULL;
	size_t count = 0;

	if (window->samples.count == 0)
		return;
	window->start_ns -= window->start_ns % NS_PER_MS;
	window->end_ns += NS_PER_MS - window->end_ns % NS_PER_MS;
	if (replay->run)
		targets[count++] = (struct naming_target){.profile = replay->run,
							  .labels = &replay->run_labels,
							  .max_bytes = RUN_PROFILE_MAX_BYTES,
							  .rules = replay->rules};
	if (replay->pusher && !replay->failure) {
		pushed = profile_new_at_rate(replay->plan->settings->rate_hz);
		targets[count++] = (struct naming_target){.profile = pushed,
							  .omitted_types = TYPE_BIT(PROFILE_INUSE),
							  .rules = replay->rules};
	}
	naming_add_window(replay->names.symbolizer, window, targets, count);
	if (pushed)
		push(replay, pushed, window, replay->nonce);
	profile_free(pushed);
	window_free(window);
	open_window(replay);
}

static void close_inuse(struct replay *replay)
{
	struct window *window = replay->inuse;

	if (window && !replay->failure) {
		struct naming_target target = {
			.profile = profile_new_at_rate(replay->plan->settings->rate_hz),
			.rules = replay->rules};

		naming_add_window(replay->names.symbolizer, window, &target, 1);
		profile_settle_inherited(target.profile);
		push(replay, target.profile, window, window->start_ns);
		profile_free(target.profile);
	}
	window_free(window);
	replay->inuse = NULL;
}

static int on_chunk(void *context, const struct chunk_header *header, uint64_t done_bytes)
{
	struct replay *replay = context;
	const struct window *window = replay->window;
	uint64_t interval_ns = replay->plan->settings->interval_ns;
	uint64_t middle_ns = header->start_ns + header->span_ns / 2 + replay->shift_ns;

	if (replay->plan->progress)
		replay->plan->progress(done_bytes, replay->inputs.bytes);
	/* The second test is for the next file, or the next process in a snapshot. */
	if (replay->pusher && window->samples.count &&
	    (middle_ns >= window->start_ns + interval_ns ||
	     middle_ns + interval_ns <= window->end_ns))
		close_window(replay);
	return replay->run || replay->copies.count ? 0 : replay->failure;
}

static bool add_record(struct replay *replay, struct sample_decoder *decoder,
		       const struct decoded_event *event, uint64_t time_ns)
{
	const struct decoded_thread *thread = event->thread;
	uint64_t weight = event->tapped.booked_weight;
	uint32_t stack =
		event->node | (uint32_t)event->tapped.type << 20 | (uint32_t)event->flags << 24;
	uint32_t spread =
		(uint32_t)((thread->serial << 12 | stack >> 20) * UINT64_C(0x9e3779b97f4a7c15) >>
			   (64 - SHORTCUT_BITS));
	struct shortcut *shortcut =
		&replay->shortcuts[(event->node + spread) & ((1U << SHORTCUT_BITS) - 1)];
	struct reader_record record;

	if (shortcut->thread == thread->serial && shortcut->stack == stack &&
	    shortcut->window == replay->window_number) {
		window_add_to_sample(
			replay->window, shortcut->sample,
			(struct timeline_thread){thread->process->identity.pid, thread->tid},
			event->tapped.type == PROFILE_INUSE ? 0 : time_ns,
			(struct profile_values){
				event->flags & RECORD_UNSAMPLED ? 0 : event->tapped.size.records,
				weight});
		return true;
	}
	if (window_bytes(replay->window) > CLOSE_BYTES)
		close_window(replay);

	bool whole = sample_decoder_record(decoder, event, &record);
	record.header.time_ns = time_ns;

	uint32_t sample = window_add_record(replay->window, sample_decoder_source(decoder, event),
					    &record, weight);
	if (whole && sample != WINDOW_NO_SAMPLE)
		*shortcut = (struct shortcut){thread->serial, replay->window_number, stack, sample};
	return whole;
}

static void add_booking(struct window *window, struct sample_decoder *decoder,
			const struct decoded_event *event)
{
	const struct tap_event *tapped = &event->tapped;
	bool is_lost = tapped->kind == TAP_LOST;

	window_add_marker(
		window, sample_decoder_source(decoder, event), tapped->type,
		is_lost ? MARKER_LOST : MARKER_UNSAMPLED,
		(struct profile_values){is_lost ? tapped->size.records : 0, tapped->booked_weight});
}

static void add_to_inuse(struct replay *replay, struct sample_decoder *decoder,
			 const struct decoded_event *event)
{
	const struct tap_event *tapped = &event->tapped;
	uint64_t interval = snapshots_interval(
		replay->inputs.start_ns, replay->plan->settings->interval_ns, tapped->time_ns);
	struct reader_record record;

	if (replay->inuse_interval != interval)
		close_inuse(replay);
	replay->inuse_interval = interval;
	if (!replay->inuse) {
		replay->inuse = window_new();
		replay->inuse->start_ns = tapped->time_ns + replay->shift_ns;
		replay->inuse->end_ns = replay->inuse->start_ns + NS_PER_MS;
	}
	if (tapped->kind != TAP_RECORD) {
		add_booking(replay->inuse, decoder, event);
		return;
	}
	sample_decoder_record(decoder, event, &record);
	window_add_record(replay->inuse, sample_decoder_source(decoder, event), &record,
			  tapped->booked_weight);
}

static bool add_to_window(struct replay *replay, struct sample_decoder *decoder,
			  const struct decoded_event *event)
{
	const struct tap_event *tapped = &event->tapped;
	uint64_t time_ns = MAX(tapped->time_ns, replay->from_ns) + replay->shift_ns;
	bool whole = true;

	if (tapped->kind == TAP_RECORD)
		whole = add_record(replay, decoder, event, time_ns);
	else
		add_booking(replay->window, decoder, event);

	struct window *window = replay->window;
	if (window->start_ns == UINT64_MAX)
		memcpy(&replay->nonce, event->thread->process->identity.id, sizeof replay->nonce);
	window->start_ns = MIN(window->start_ns, time_ns);
	window->end_ns = MAX(window->end_ns, time_ns);
	window->period_ns = MAX(window->period_ns, tapped->period_ns);
	if (TYPE_BIT(tapped->type) & TYPES_MEMORY)
		window->heap_interval_bytes = event->thread->process->identity.heap_interval_bytes;
	return whole;
}

static bool on_event(void *context, struct sample_decoder *decoder,
		     const struct decoded_event *event)
{
	struct replay *replay = context;
	const struct tap_event *tapped = &event->tapped;
	bool is_sample = tapped->kind != TAP_END && tapped->kind != TAP_SNAPSHOT &&
			 tapped->kind != TAP_CAVEAT;
	bool whole = true;

	replay->matched |= is_sample;
	if (!(replay->plan->filter.omitted_types & TYPE_BIT(PROFILE_INUSE)))
		inuse_coverage_note(&replay->coverage, event);
	if (replay->run && event->thread->process->serial)
		replay->run->types |=
			profile_types_recorded(event->thread->process->identity.profiles) &
			~replay->plan->filter.omitted_types;
	if (replay->window && is_sample &&
	    (tapped->type != PROFILE_INUSE || event->roles & SNAPSHOT_LAST))
		whole = add_to_window(replay, decoder, event);
	if (is_sample && event->roles & SNAPSHOT_LAST_OF_INTERVAL)
		add_to_inuse(replay, decoder, event);
	if (replay->copies.count)
		whole = replay_copies_add(&replay->copies, decoder, event, replay->shift_ns);
	return whole;
}

static void on_memory(void *context, const struct segment_identity *identity,
		      struct memory_reading *reading)
{
	struct replay *replay = context;

	replay_copies_add_memory(&replay->copies, identity, reading, replay->shift_ns);
}

static int open_destinations(struct replay *replay)
{
	const struct settings *settings = replay->plan->settings;

	replay_copies_open(&replay->copies, &settings->outputs, replay->names.symbolizer,
			   replay->rules);
	return settings->server ? pusher_new(settings, &replay->pusher, replay->error) : 0;
}

/* Those that the filter asks for by name, and that none of its processes recorded. */
static unsigned unrecorded_types(const struct replay *replay)
{
	unsigned omitted = replay->plan->filter.omitted_types;

	return omitted && replay->recorded_types ? TYPES_ALL & ~omitted & ~replay->recorded_types
						 : 0;
}

static void settle_types(struct replay *replay)
{
	struct profile *run = replay->run;

	if (!run->types && replay->plan->filter.omitted_types)
		run->types = TYPES_ALL & ~replay->plan->filter.omitted_types;
	profile_set_unknown(run, inuse_coverage_unknown_types(&replay->coverage) |
					 unrecorded_types(replay));
}

static void warn_of_absence(const struct replay *replay)
{
	const struct replay_filter *filter = &replay->plan->filter;
	unsigned unrecorded = unrecorded_types(replay);

	/* The heap's two types come together, so one of them speaks for both. */
	for (enum profile_type type = 0; type < PROFILE_INUSE; type++)
		if (unrecorded & TYPE_BIT(type))
			log_message(LOG_WARNING,
				    "no %s profile was recorded; that takes --profile %s as the "
				    "program starts",
				    profile_type_table[type].kind, profile_type_table[type].kind);
	if (replay->matched || (unrecorded && !(replay->recorded_types & ~filter->omitted_types)))
		return;
	if (!replay->inputs.end_ns)
		log_message(LOG_WARNING, "the files hold no samples");
	else
		log_message(
			LOG_WARNING,
			"no samples match the filter; `ringprof inspect` shows what there is%s",
			filter->threads.count
				? ". Threads have names only if recorded with --labels thread_name"
				: "");
}

static int feed(struct replay *replay, bool has_destinations)
{
	const struct replay_plan *plan = replay->plan;
	struct walk_visitor visitor = {on_chunk, on_event, replay,
				       0,        NULL,     &replay->recorded_types};
	struct walk_span span;
	int result = walk_find_span(&replay->inputs, &plan->filter, &span, replay->error);

	if (result == 0 && has_destinations)
		result = open_destinations(replay);
	if (result < 0)
		return result;
	if (plan->shift_to_now)
		replay->shift_ns =
			clock_ns(CLOCK_REALTIME) - MIN(replay->inputs.end_ns, span.to_ns);
	replay->from_ns = span.from_ns;
	if (replay->copies.count)
		visitor.memory = on_memory;
	if (replay->pusher)
		visitor.interval_ns = plan->settings->interval_ns;
	if (replay->run || replay->pusher)
		open_window(replay);
	result = walk_events(&replay->inputs, &plan->filter, span, &visitor, replay->error);
	if (result == 0 && replay->window)
		close_window(replay);
	if (result == 0)
		close_inuse(replay);
	if (result < 0)
		return result;
	if (replay->run) {
		profile_settle_inherited(replay->run);
		settle_types(replay);
	}
	inuse_coverage_report(&replay->coverage, MIN(replay->inputs.end_ns, span.to_ns),
			      span.to_ns != UINT64_MAX, plan->settings->quiet);
	warn_of_absence(replay);
	return 0;
}

static int run(const struct replay_plan *plan, bool has_destinations, struct profile **out,
	       struct error *error)
{
	struct replay replay = {
		.plan = plan,
		.rules = rules_new(plan->settings),
		.shortcuts = memory_zeroed((size_t)1 << SHORTCUT_BITS, sizeof(struct shortcut)),
		.run = out ? profile_new_at_rate(plan->settings->rate_hz) : NULL,
		.error = error,
	};

	*error->text = '\0';

	int result = replay_inputs_open(&replay.inputs, plan->paths, plan->path_count, error);

	if (!replay.rules && replay.inputs.book.has_ruled_names)
		replay.rules = rules_new_empty();
	if (replay.run && output_needs_timeline(plan->settings))
		replay.run->timeline = timeline_new();
	replay_names_init(&replay.names, plan->settings, &replay.inputs.book);
	if (result == 0)
		result = feed(&replay, has_destinations);

	int unwritten = replay_copies_finish(&replay.copies, result, plan->settings->quiet, error);
	if (unwritten < 0)
		replay.failure = unwritten;

	pusher_free(replay.pusher);
	window_free(replay.window);
	window_free(replay.inuse);
	inuse_coverage_fini(&replay.coverage);
	free(replay.shortcuts);
	label_table_fini(&replay.run_labels);
	replay_names_fini(&replay.names);
	replay_inputs_fini(&replay.inputs);
	rules_free(replay.rules);
	if (result < 0)
		profile_free(replay.run);
	if (out)
		*out = result < 0 ? NULL : replay.run;
	return result < 0 ? result : replay.failure;
}

int replay_run(const struct replay_plan *plan, struct profile **out, struct error *error)
{
	return run(plan, true, out, error);
}

int replay_to_profile(const struct settings *settings, char *const *paths, size_t path_count,
		      const struct replay_filter *filter, struct profile **out, struct error *error)
{
	struct replay_plan plan = {.settings = settings, .paths = paths, .path_count = path_count};

	if (filter)
		plan.filter = *filter;
	return run(&plan, false, out, error);
}
