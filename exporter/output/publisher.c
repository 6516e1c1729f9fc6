#include "exporter/output/publisher.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/output/hints.h"
#include "shm/settings/output_format.h"

#include <stdlib.h>
#include <sys/param.h>

struct publisher {
	struct publisher_config config;
	struct naming_target run;            /* its profile is NULL unless the run is kept */
	unsigned known_types, unknown_types; /* as in the run's windows */
	/* The live heap of this interval; its profile is NULL while there is none. It is sent all
	 * at once, since a process that ends early may leave its blocks to a child, or to a new
	 * ring. */
	struct naming_target heap;
	struct hints hints;
};

static struct naming_target new_target(const struct publisher *publisher, unsigned omitted_types,
				       size_t max_bytes)
{
	return (struct naming_target){profile_new_at_rate(publisher->config.settings->rate_hz),
				      publisher->config.rules, omitted_types,
				      .max_bytes = max_bytes};
}

struct publisher *publisher_new(const struct publisher_config *config)
{
	struct publisher *publisher = memory_zeroed(1, sizeof *publisher);

	publisher->config = *config;
	if (config->keeps_run) {
		publisher->run = new_target(publisher, 0, RUN_PROFILE_MAX_BYTES);
		if (output_needs_timeline(config->settings))
			publisher->run.profile->timeline = timeline_new();
		if (output_needs_trace(config->settings))
			publisher->run.profile->trace = trace_new();
	}
	return publisher;
}

void publisher_free(struct publisher *publisher)
{
	if (!publisher)
		return;
	naming_target_fini(&publisher->run);
	naming_target_fini(&publisher->heap);
	hints_fini(&publisher->hints);
	free(publisher);
}

struct profile *publisher_take_run(struct publisher *publisher)
{
	struct profile *run = publisher->run.profile;

	publisher->run.profile = NULL;
	publisher_free(publisher);
	return run;
}

struct naming_target *publisher_run(struct publisher *publisher)
{
	struct profile *run = publisher->run.profile;

	/* Finalizing has taken these out, but a later window may know them. */
	run->types |= run->unknown_types;
	return &publisher->run;
}

static struct naming_target *interval_heap(struct publisher *publisher)
{
	if (!publisher->heap.profile)
		publisher->heap =
			new_target(publisher, TYPES_ALL & ~profile_types_gauges(),
				   publisher->config.sends_final_readings ? WINDOW_MAX_BYTES : 0);
	return &publisher->heap;
}

static void send_profile(const struct publisher *publisher, const struct profile *profile,
			 uint64_t nonce)
{
	const struct publisher_config *config = &publisher->config;

	push_encode(profile, config->settings, nonce, config->send, config->context);
}

void publisher_add_window(struct publisher *publisher, const struct window *window, uint64_t nonce,
			  bool gives_hints)
{
	const struct publisher_config *config = &publisher->config;
	struct naming_target *targets[NAMING_MAX_TARGETS];
	struct naming_target sent = {0};
	size_t count = 0;

	publisher->known_types |= window->known_types;
	publisher->unknown_types |= window->unknown_types;
	if (config->keeps_run)
		targets[count++] = publisher_run(publisher);
	if (config->send && !window_is_empty(window)) {
		sent = new_target(publisher, profile_types_gauges(), 0);
		targets[count++] = &sent;
	}
	if (config->send && config->sends_final_readings && window_changes_live_heap(window))
		targets[count++] = interval_heap(publisher);
	naming_add_window(config->symbolizer, window, targets, count);

	if (sent.profile)
		send_profile(publisher, sent.profile, nonce);
	if (sent.profile && gives_hints)
		hints_log(&publisher->hints, sent.profile);
	naming_target_fini(&sent);
}

void publisher_send_heap(struct publisher *publisher, const struct window *readings,
			 uint64_t time_ns, uint64_t nonce)
{
	if (!publisher->config.send)
		return;

	struct naming_target *target = interval_heap(publisher);
	naming_add_window(publisher->config.symbolizer, readings, &target, 1);
	live_heap_merge(&target->heap, target->profile);
	target->profile->inuse_ns = time_ns;
	send_profile(publisher, target->profile, nonce);
	naming_target_fini(target);
}

/* The memory types that some host had no figures for, and no host had. */
static unsigned find_unknown_types(const struct publisher *publisher, const struct window *running)
{
	const struct profile *run = publisher->run.profile;
	unsigned types = (publisher->unknown_types | (running ? running->unknown_types : 0)) &
			 ~(publisher->known_types | (running ? running->known_types : 0));

	/* The run may also hold samples that an earlier exporter read. */
	for (uint32_t id = 0; types && id < run->samples.count; id++)
		types &= ~TYPE_BIT(profile_sample(run, id)->type);
	return types ? types & ~live_heap_types(&publisher->run.heap) : 0;
}

void publisher_finalize_run(struct publisher *publisher, const struct window *running_heaps,
			    unsigned unknown_types)
{
	struct naming_target *run = publisher_run(publisher);

	live_heap_forget(&run->heap, HOLDER_RUNNING, 0);
	if (running_heaps && running_heaps->samples.count)
		naming_add_window(publisher->config.symbolizer, running_heaps, &run, 1);
	live_heap_merge(&run->heap, run->profile);
	if (run->profile->timeline && run->profile->duration_ns)
		timeline_cover(run->profile->timeline, run->profile->start_ns,
			       run->profile->start_ns + run->profile->duration_ns - 1);
	profile_set_unknown(run->profile,
			    unknown_types | find_unknown_types(publisher, running_heaps));
}

const struct profile *publisher_profile(const struct publisher *publisher)
{
	return publisher->run.profile;
}

void publisher_give_hints(struct publisher *publisher)
{
	hints_log(&publisher->hints, publisher->run.profile);
}

static void warn_of_cut_trace(const struct profile *run)
{
	if (!run->trace || !run->trace->cut_ns)
		return;

	uint64_t lacked_ns = run->trace->cut_ns - MIN(run->start_ns, run->trace->cut_ns);
	log_once(LOG_WARNING,
		 "the trace lacks the first %s of the run, as it keeps only the latest events (at "
		 "most %d). For an earlier part, replay an .rcap file with --from and --to",
		 measure_format(measure_weight(PROFILE_WALL), (double)lacked_ns).text,
		 TRACE_MAX_ENTRIES);
}

int publisher_write_files(const struct publisher *publisher, output_report *report, void *context)
{
	const struct setting_list *paths = &publisher->config.settings->outputs;
	int result = 0;

	warn_of_cut_trace(publisher->run.profile);
	for (size_t i = 0; i < paths->count; i++) {
		if (output_format_of(paths->items[i]) == OUTPUT_CAPTURE)
			continue;

		int own = output_write(paths->items[i], publisher->run.profile, report, context);
		result = own < 0 ? own : result;
	}
	return result;
}

bool publisher_has_files(const struct settings *settings)
{
	for (size_t i = 0; i < settings->outputs.count; i++)
		if (output_format_of(settings->outputs.items[i]) != OUTPUT_CAPTURE)
			return true;
	return false;
}
