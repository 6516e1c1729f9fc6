#include "exporter/replay/replay.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/capture/event_batch.h"
#include "exporter/replay/names.h"
#include "exporter/replay/pusher.h"
#include "exporter/replay/replay_windows.h"
#include "exporter/sink/capture_writer.h"
#include "exporter/sink/heap_coverage.h"
#include "exporter/source/files/file_source.h"
#include "shm/base/clock.h"
#include "shm/settings/output_format.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define CAPTURE_BATCH_BYTES ((size_t)4 << 20)

struct replay {
	const struct replay_plan *plan;
	struct error *error;
	struct replay_inputs inputs;
	struct file_source source;
	struct replay_names names;
	struct rules *rules;
	struct publisher *publisher;
	struct pusher *pusher; /* NULL without a server */

	struct replay_windows windows; /* its `window` is NULL when only captures are written */
	struct heap_coverage coverage;
	struct capture_writer *captures;
	size_t capture_count;

	bool has_matched_span;
	bool has_matched;       /* some event with weight has passed the filter */
	unsigned matched_types; /* that the hosts of any such events record */
	uint64_t last_serial;
};

static void note_match(void *context, const struct event *event)
{
	struct replay *replay = context;
	const struct host *host = event->host;

	replay->has_matched |= event_has_weight(event);
	if (host->serial && host->serial != replay->last_serial) {
		replay->last_serial = host->serial;
		replay->matched_types |= profile_types_recorded(host->identity->profiles);
	}
}

static void note_span(void *context, const struct event *event)
{
	struct replay *replay = context;

	replay->has_matched_span = true;
	/* The average of spans without samples is 0, in each type that was recorded. */
	if (replay->plan->filter.averages_spans)
		replay->matched_types |= profile_types_recorded(event->host->identity->profiles);
}

static bool wants_samples(const struct replay *replay)
{
	return !replay->plan->span_sink || replay->plan->keeps_run || replay->pusher ||
	       replay->capture_count;
}

static int before_chunk(void *context, uint64_t middle_ns, uint64_t done_bytes)
{
	struct replay *replay = context;
	const struct replay_plan *plan = replay->plan;

	if (plan->progress)
		plan->progress(plan->context, done_bytes, replay->inputs.bytes);
	replay_windows_advance(&replay->windows, middle_ns);
	/* Once the server has failed, only files are a reason to go on. */
	return plan->keeps_run || replay->capture_count
		       ? 0
		       : pusher_check(replay->pusher, replay->error);
}

/* A failure to create one shows when it is finished. */
static void open_captures(struct replay *replay)
{
	const struct setting_list *outputs = &replay->plan->settings->outputs;

	replay->captures = memory_zeroed(outputs->count, sizeof *replay->captures);
	for (size_t i = 0; i < outputs->count; i++) {
		if (output_format_of(outputs->items[i]) != OUTPUT_CAPTURE)
			continue;

		struct capture_writer *writer = &replay->captures[replay->capture_count++];
		*writer = (struct capture_writer){replay->names.symbolizer, replay->rules,
						  .max_batch_bytes = CAPTURE_BATCH_BYTES};
		capture_writer_create(writer, outputs->items[i], 0666);
	}
}

/* If the replay has failed with `result`, they are not whole and are removed, which is no new
 * error. */
static int finish_captures(struct replay *replay, int result)
{
	struct error *error = replay->error;
	int failure = 0;

	for (size_t i = 0; i < replay->capture_count; i++) {
		struct capture_writer *writer = &replay->captures[i];
		AUTO_FREE char *path = memory_copy_string(writer->path);

		if (result < 0)
			writer->error = result;

		int own = capture_writer_finish(writer);
		if (own == 0 && !replay->plan->settings->quiet)
			log_result("wrote %s", path);
		if (own < 0 && result == 0) {
			/* `error` holds only one failure, and the server's may be there already. */
			if (*error->text)
				log_result("%s", error->text);
			failure = error_set(error, own, "can't write %.300s: %s", path,
					    strerror(-own));
		}
	}
	free(replay->captures);
	return failure;
}

static int emit_events(struct replay *replay)
{
	const struct replay_plan *plan = replay->plan;
	struct file_source *source = &replay->source;
	struct sink matches = {note_match, replay, .kinds = EVENTS_IN_SAMPLE_CHUNKS};
	struct sink span_matches = {note_span, replay, .kinds = EVENT_BIT(EVENT_SPAN)};
	struct sink coverage = heap_coverage_sink(&replay->coverage);
	struct sinks sinks = {0};
	struct sink windows;

	if (plan->span_sink)
		sinks_add(&sinks, plan->span_sink);
	if (plan->span_sink || filter_chooses_spans(&plan->filter))
		sinks_add(&sinks, &span_matches);
	if (wants_samples(replay))
		sinks_add(&sinks, &matches);
	if (wants_samples(replay) && !(plan->filter.omitted_types & TYPE_BIT(PROFILE_INUSE)))
		sinks_add(&sinks, &coverage);
	if (plan->keeps_run || replay->pusher) {
		replay->windows = (struct replay_windows){
			.publisher = replay->publisher,
			.start_ns = replay->inputs.start_ns + source->shift_ns,
			.from_ns = MAX(source->range.from_ns, replay->inputs.start_ns) +
				   source->shift_ns,
			.interval_ns = source->interval_ns,
			.has_timeline = plan->keeps_run && output_needs_timeline(plan->settings),
			.has_trace = plan->keeps_run && output_needs_trace(plan->settings),
		};
		windows = replay_windows_open(&replay->windows);
		sinks_add(&sinks, &windows);
	}
	for (size_t i = 0; i < replay->capture_count; i++)
		sinks_add(&sinks, &replay->captures[i].sink);

	int result = file_source_emit(source, &sinks, replay->error);
	if (result == 0 && replay->windows.window)
		replay_windows_close(&replay->windows);
	sinks_fini(&sinks);
	return result;
}

/* The types that the filter asks for by name, and that none of its processes recorded. */
static unsigned unrecorded_types(const struct replay *replay)
{
	unsigned omitted = replay->plan->filter.omitted_types;
	unsigned recorded = replay->source.recorded_types;

	return omitted && recorded ? TYPES_ALL & ~omitted & ~recorded : 0;
}

static void finalize_run(struct replay *replay)
{
	struct profile *run = publisher_run(replay->publisher)->profile;
	unsigned omitted = replay->plan->filter.omitted_types;

	run->types |= replay->matched_types & ~omitted;
	if (!run->types && omitted)
		run->types = TYPES_ALL & ~omitted;
	publisher_finalize_run(replay->publisher, NULL,
			       heap_coverage_unknown_types(&replay->coverage) |
				       unrecorded_types(replay));
}

/* Returns true if what it has said explains why there are no samples. */
static bool warn_of_spans(const struct replay *replay)
{
	const struct replay_filter *filter = &replay->plan->filter;
	bool chooses_spans = filter_chooses_spans(filter);

	if (chooses_spans && wants_samples(replay) && replay->source.has_thinned_spans &&
	    !filter->span_ids.count && !filter->averages_spans)
		log_message(LOG_WARNING,
			    "spans came in floods, and this has only the samples of those "
			    "that were recorded, which were chosen at random");
	if (!(replay->plan->span_sink || chooses_spans) || replay->has_matched)
		return false;
	/* Whoever averages spans knows better why they have no samples. */
	if (replay->has_matched_span && wants_samples(replay) && !filter->averages_spans)
		log_message(LOG_WARNING, "no samples fell in those spans%s",
			    replay->source.recorded_types & TYPE_BIT(PROFILE_WALL)
				    ? ", or the ring had overwritten them"
				    : "; to see where they waited, record with --profile cpu,wall");
	else if (!replay->has_matched_span)
		log_message(
			LOG_WARNING, "%s",
			replay->inputs.has_spans
				? "no spans match the filter; `ringprof replay --spans` lists the "
				  "slowest"
				: "the files hold no spans; they come from a middleware, a span "
				  "processor or ringprof_span_set()");
	return true;
}

static void warn_of_absence(const struct replay *replay)
{
	const struct replay_filter *filter = &replay->plan->filter;
	unsigned unrecorded = unrecorded_types(replay);

	/* A gauge is recorded with another type of its kind, which gets the warning for both. */
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (unrecorded & ~profile_types_gauges() & TYPE_BIT(type))
			log_message(LOG_WARNING,
				    "no %s profile was recorded; that takes --profile %s as the "
				    "program starts",
				    profile_type_table[type].kind, profile_type_table[type].kind);
	if (warn_of_spans(replay) || replay->has_matched ||
	    (unrecorded && !(replay->source.recorded_types & ~filter->omitted_types)))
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

static int replay_inputs(struct replay *replay)
{
	const struct replay_plan *plan = replay->plan;
	const struct settings *settings = plan->settings;
	struct file_source *source = &replay->source;

	*source = (struct file_source){&replay->inputs, &plan->filter, .before_chunk = before_chunk,
				       .context = replay};

	int result = file_source_find_range(source, replay->error);
	if (result == 0 && plan->delivers)
		open_captures(replay);
	if (result == 0 && plan->delivers && settings->server)
		result = pusher_new(settings, &replay->pusher, replay->error);
	if (result < 0)
		return result;

	uint64_t end_ns = MIN(replay->inputs.end_ns, source->range.to_ns);
	source->shift_ns = plan->shift_to_now ? clock_ns(CLOCK_REALTIME) - end_ns : 0;
	source->interval_ns = replay->pusher ? settings->interval_ns : 0;
	replay->publisher = publisher_new(&(struct publisher_config){
		.settings = settings,
		.symbolizer = replay->names.symbolizer,
		.rules = replay->rules,
		.keeps_run = plan->keeps_run,
		.send = replay->pusher ? pusher_send : NULL,
		.context = replay->pusher,
	});
	result = emit_events(replay);
	if (result < 0)
		return result;

	if (plan->keeps_run)
		finalize_run(replay);
	heap_coverage_report(&replay->coverage, end_ns + source->shift_ns,
			     source->range.to_ns != UINT64_MAX, settings->quiet);
	warn_of_absence(replay);
	return 0;
}

int replay_run(const struct replay_plan *plan, struct publisher **out, struct error *error)
{
	struct replay replay = {.plan = plan, .error = error, .rules = rules_new(plan->settings)};

	*error->text = '\0';

	int result = replay_inputs_open(&replay.inputs, plan->paths, plan->path_count, error);
	/* Frames that a rule dropped when the capture was made still have to be taken out. */
	if (!replay.rules && replay.inputs.names.has_ruled_names)
		replay.rules = rules_new_empty();
	replay_names_init(&replay.names, plan->settings, &replay.inputs.names);
	if (result == 0)
		result = replay_inputs(&replay);

	int unsent = result == 0 ? pusher_check(replay.pusher, error) : 0;
	int unwritten = finish_captures(&replay, result);
	*out = result == 0 && plan->keeps_run ? replay.publisher : NULL;
	if (!*out)
		publisher_free(replay.publisher);
	pusher_free(replay.pusher);
	replay_windows_fini(&replay.windows);
	heap_coverage_fini(&replay.coverage);
	replay_names_fini(&replay.names);
	replay_inputs_fini(&replay.inputs);
	rules_free(replay.rules);
	malloc_trim(0); /* or the outputs are encoded on top of what the windows took */
	if (result < 0)
		return result;
	return unwritten < 0 ? unwritten : unsent;
}
