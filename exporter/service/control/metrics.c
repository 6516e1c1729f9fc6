#include "exporter/service/control/metrics.h"
#include "exporter/base/text.h"
#include "exporter/model/label_table.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/mailbox.h"
#include "exporter/ship/delivery.h"
#include "shm/base/clock.h"
#include "shm/settings/text.h"

#include <string.h>

/* Further applications count under app="[other]". */
#define MAX_APPS 50

void metrics_print_heading(FILE *stream, const char *name, const char *help)
{
	fprintf(stream, "# HELP ringprof_%s %s\n# TYPE ringprof_%s %s\n", name, help, name,
		text_ends_with(name, "_total") ? "counter" : "gauge");
}

void metrics_print_label(FILE *stream, const char *label, const char *text)
{
	fprintf(stream, "%s=\"", label);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', stream);
		fputc(*text, stream);
	}
	fputc('"', stream);
}

static void print_series(FILE *stream, const char *name, const char *label, const char *text,
			 double value)
{
	fprintf(stream, "ringprof_%s", name);
	if (label) {
		fputc('{', stream);
		metrics_print_label(stream, label, text);
		fputc('}', stream);
	}
	fprintf(stream, " %.15g\n", value);
}

static void print_count(FILE *stream, const char *name, const char *help, uint64_t count)
{
	metrics_print_heading(stream, name, help);
	print_series(stream, name, NULL, NULL, (double)count);
}

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_SECOND;
}

static void print_seconds(FILE *stream, const char *name, const char *help, uint64_t ns)
{
	metrics_print_heading(stream, name, help);
	print_series(stream, name, NULL, NULL, seconds(ns));
}

/* Returns the id in `apps` to count this application under. Names are made printable first, so that
 * no two series get the same label. */
static uint32_t add_app(struct interner *apps, const char *app)
{
	AUTO_FREE char *repaired = text_repaired(app, strlen(app));
	AUTO_FREE char *name = text_printable(repaired);
	uint32_t id;

	if (!interner_find(apps, name, strlen(name), &id)) {
		const char *key = apps->count < MAX_APPS ? name : LABEL_OTHER_VALUE;

		id = interner_add_text(apps, key);
	}
	return id;
}

static void print_hosts(FILE *stream, const struct status_view *view)
{
	AUTO(interner) apps = {0};
	unsigned counts[MAX_APPS + 1] = {0};
	size_t paused = 0;

	for (size_t i = 0; i < view->host_count; i++) {
		counts[add_app(&apps, view->hosts[i].identity.app)]++;
		paused += view->hosts[i].status.state == SEGMENT_PAUSED;
	}
	print_count(stream, "hosts", "Processes being profiled.", view->host_count);
	print_count(stream, "paused_hosts", "Processes whose sampling is paused.", paused);
	metrics_print_heading(stream, "app_hosts", "Processes being profiled, by application.");
	for (uint32_t id = 0; id < apps.count; id++)
		print_series(stream, "app_hosts", "app", interner_key(&apps, id, NULL), counts[id]);
}

static void print_cpu_totals(FILE *stream, const struct status_view *view)
{
	const struct tally *tally = &view->tallies[PROFILE_CPU];
	struct profile_values total = control_tally_total(PROFILE_CPU, tally);
	struct profile_values overwritten = control_overwritten(view);
	const char *name;

	print_count(stream, "samples_total", "Samples read.", total.count);
	print_seconds(stream, "profiled_cpu_seconds_total", "Hosts' CPU time in profiles.",
		      total.weight);
	print_seconds(stream, "unsampled_cpu_seconds_total", "CPU time in [unsampled].",
		      tally->unsampled.weight);
	name = "lost_samples_total";
	metrics_print_heading(stream, name, "Samples that were never read.");
	print_series(stream, name, "cause", "overwritten", (double)overwritten.count);
	print_series(stream, name, "cause", "no_lane", (double)view->no_lane.count);
	name = "lost_cpu_seconds_total";
	metrics_print_heading(stream, name, "CPU time in [lost].");
	print_series(stream, name, "cause", "overwritten", seconds(overwritten.weight));
	print_series(stream, name, "cause", "no_lane", seconds(view->no_lane.weight));
}

/* Prints a counter such as profiled_wall_seconds_total or lost_alloc_bytes_total. */
static void print_total(FILE *stream, const struct measure *measure, bool is_lost,
			const char *subject, uint64_t value)
{
	const struct profile_type_info *info = &profile_type_table[measure->type];
	const char *unit = measure->is_count ? "objects" : info->weighs_bytes ? "bytes" : "seconds";
	char name[96], help[128];

	snprintf(name, sizeof name, "%s_%s_%s_total", is_lost ? "lost" : "profiled", info->name,
		 unit);
	snprintf(help, sizeof help, "%s in %s.", subject, is_lost ? "[lost]" : "profiles");
	if (info->weighs_bytes)
		print_count(stream, name, help, value);
	else
		print_seconds(stream, name, help, value);
}

static void print_other_totals(FILE *stream, const struct status_view *view)
{
	for (enum profile_type type = PROFILE_CPU + 1; type < PROFILE_TYPE_COUNT; type++) {
		const struct profile_type_info *info = &profile_type_table[type];

		if (info->is_gauge)
			continue;

		const struct tally *tally = &view->tallies[type];
		struct profile_values total = control_tally_total(type, tally);
		if (info->weighs_bytes)
			print_total(stream, &info->count, false, info->help.count, total.count);
		print_total(stream, &info->weight, false, info->help.weight, total.weight);
		print_total(stream, &info->weight, true, info->help.lost, tally->lost.weight);
	}
}

static void print_dropped(FILE *stream, const struct delivery_amount dropped[DROP_CAUSE_COUNT])
{
	const char *name = "dropped_requests_total";
	enum drop_cause cause;

	metrics_print_heading(stream, name, "Requests given up.");
	for (cause = 0; cause < DROP_CAUSE_COUNT; cause++)
		print_series(stream, name, "cause", drop_cause_name(cause),
			     (double)dropped[cause].requests);
	name = "dropped_cpu_seconds_total";
	metrics_print_heading(stream, name, "CPU time given up.");
	for (cause = 0; cause < DROP_CAUSE_COUNT; cause++)
		print_series(stream, name, "cause", drop_cause_name(cause),
			     seconds(dropped[cause].cpu_ns));
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const char *words = delivery_series_words(type);
		char series_name[96], help[128];

		if (!words)
			continue;
		snprintf(series_name, sizeof series_name, "dropped_%s_requests_total",
			 profile_type_table[type].series);
		snprintf(help, sizeof help, "Requests with %s given up.", words);
		metrics_print_heading(stream, series_name, help);
		for (cause = 0; cause < DROP_CAUSE_COUNT; cause++)
			print_series(stream, series_name, "cause", drop_cause_name(cause),
				     (double)dropped[cause].by_series[type]);
	}
}

static void print_delivery(FILE *stream, const struct delivery_counters *counters)
{
	print_count(stream, "delivered_requests_total", "Requests that the server took.",
		    counters->delivered.requests);
	print_count(stream, "delivered_bytes_total", "Size of the delivered requests.",
		    counters->delivered.bytes);
	print_seconds(stream, "delivered_cpu_seconds_total", "CPU time delivered.",
		      counters->delivered.cpu_ns);
	print_seconds(stream, "last_delivery_time_seconds", "The latest delivery, or 0.",
		      counters->last_delivery_ns);
	print_count(stream, "failed_attempts_total", "Attempts to send that failed.",
		    counters->failed_attempts);
	print_dropped(stream, counters->dropped);
	print_count(stream, "spool_requests", "Requests that wait to be sent.",
		    counters->waiting.requests);
	print_seconds(stream, "spool_cpu_seconds", "CPU time that waits to be sent.",
		      counters->waiting.cpu_ns);
	print_count(stream, "spool_bytes", "Size of the spool's files.", counters->spool_bytes);
	print_count(stream, "spool_max_bytes", "The spool's bound.", counters->spool_max_bytes);
	print_count(stream, "spool_write_failures_total", "Failed writes to the spool.",
		    counters->spool_write_failures);
}

void metrics_print(FILE *stream, const struct control_context *context)
{
	struct delivery_counters counters;

	metrics_print_heading(stream, "build_info", "The exporter's version.");
	print_series(stream, "build_info", "version", RINGPROF_VERSION, 1);
	print_count(stream, "healthy", "0 while the pipeline is stuck.",
		    !status_feed_stuck(context->status));

	const struct status_view *view = status_view_get(context->status);
	print_hosts(stream, view);
	print_seconds(stream, "start_time_seconds", "When the exporter started.",
		      context->started_ns);
	print_count(stream, "rings_seen_total", "Rings found.", view->rings.seen);
	print_count(stream, "rings_set_aside_total", "Rings that could not be read.",
		    view->rings.set_aside);
	print_cpu_totals(stream, view);
	print_other_totals(stream, view);
	status_view_put();

	delivery_read(context->delivery, &counters);
	print_delivery(stream, &counters);
}
