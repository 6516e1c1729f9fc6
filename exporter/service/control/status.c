/* The "status" command: the hosts, the totals of each profile type, and delivery to the server. */
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/mailbox.h"
#include "exporter/ship/delivery.h"
#include "shm/base/clock.h"
#include "shm/ring/tag_bytes.h"

#include <stdio.h>
#include <unistd.h>

static json_t *seconds(uint64_t ns)
{
	return json_real((double)ns / NS_PER_SECOND);
}

static json_t *time_or_null(uint64_t ns)
{
	return ns ? seconds(ns) : json_null();
}

static json_t *text_or_null(const char *text)
{
	return text && *text ? json_from_text(text) : json_null();
}

static json_t *describe_values(struct profile_values values)
{
	return json_pack("{soso}", "samples", json_from_count(values.count), "cpu_seconds",
			 seconds(values.weight));
}

struct profile_values control_tally_total(enum profile_type type, const struct tally *tally)
{
	struct profile_values total = tally->sampled;

	if (profile_type_table[type].weighs_bytes)
		profile_values_add(&total, tally->lost);
	else
		total.weight = profile_sum(profile_sum(total.weight, tally->lost.weight),
					   tally->unsampled.weight);
	return total;
}

struct profile_values control_overwritten(const struct status_view *view)
{
	struct profile_values lost = view->tallies[PROFILE_CPU].lost;

	return (struct profile_values){lost.count - view->no_lane.count,
				       lost.weight - view->no_lane.weight};
}

static json_t *describe_tally(enum profile_type type, const struct tally *tally)
{
	struct profile_values total = control_tally_total(type, tally);

	if (profile_type_table[type].weighs_bytes)
		return json_pack("{sososo}", "objects", json_from_count(total.count), "bytes",
				 json_from_count(total.weight), "lost_bytes",
				 json_from_count(tally->lost.weight));
	return json_pack("{sososo}", "samples", json_from_count(total.count), "seconds",
			 seconds(total.weight), "lost_seconds", seconds(tally->lost.weight));
}

/* The CPU totals go straight into `object`. Each other type gets a member, unless it is a gauge. */
static void add_tallies(json_t *object, const struct tally *tallies)
{
	const struct tally *cpu = &tallies[PROFILE_CPU];
	struct profile_values total = control_tally_total(PROFILE_CPU, cpu);

	json_set_count(object, "samples", total.count);
	json_object_set_new(object, "cpu_seconds", seconds(total.weight));
	json_object_set_new(object, "unsampled_seconds", seconds(cpu->unsampled.weight));
	json_object_set_new(object, "lost_seconds", seconds(cpu->lost.weight));
	for (enum profile_type type = PROFILE_CPU + 1; type < PROFILE_TYPE_COUNT; type++)
		if (!profile_type_table[type].is_gauge)
			json_object_set_new(object, profile_type_table[type].name,
					    describe_tally(type, &tallies[type]));
}

static json_t *describe_tags(const struct segment_identity *identity)
{
	json_t *tags = json_object();
	struct tag_view tag;

	for (size_t offset = 0; tag_next(identity->tags, identity->tag_bytes, &offset, &tag);) {
		if (tag.header.kind != TAG_TEXT || !tag.header.value_bytes)
			continue;

		json_auto_t *key = json_from_bytes(tag.key, tag.header.key_bytes);
		json_object_set_new(tags, json_string_value(key),
				    json_from_bytes(tag.value, tag.header.value_bytes));
	}
	return tags;
}

json_t *control_describe_host(const struct segment_identity *identity)
{
	return json_pack("{sssoso}", "id", text_hex(identity->id, SEGMENT_ID_BYTES).text, "app",
			 json_from_text(identity->app), "pid", json_from_count(identity->pid));
}

static json_t *describe_in_full(const struct host_state *host, const struct tally *tallies)
{
	const struct reader_status *status = &host->status;
	json_t *object = control_describe_host(&host->identity);

	json_object_set_new(object, "tags", describe_tags(&host->identity));
	json_object_set_new(object, "state",
			    json_string(status->state == SEGMENT_PAUSED    ? "paused"
					: status->state == SEGMENT_RUNNING ? "running"
									   : "exiting"));
	json_object_set_new(object, "start_time_seconds", seconds(host->identity.start_time_ns));
	json_set_count(object, "rate_hz",
		       (NS_PER_SECOND + status->period_ns / 2) / status->period_ns);
	json_set_count(object, "threads", status->threads);
	json_object_set_new(object, "profiles",
			    json_from_kinds(profile_types_recorded(host->identity.profiles)));
	add_tallies(object, tallies);
	return object;
}

static void add_view(json_t *reply, const struct status_view *view)
{
	json_t *hosts = json_array();

	for (size_t i = 0; i < view->host_count; i++)
		json_array_append_new(hosts,
				      describe_in_full(&view->hosts[i], view->host_tallies[i]));
	json_object_set_new(reply, "hosts", hosts);
	json_set_count(reply, "rings_seen", view->rings.seen);
	json_set_count(reply, "rings_set_aside", view->rings.set_aside);
	add_tallies(reply, view->tallies);
	json_object_set_new(reply, "lost",
			    json_pack("{soso}", "overwritten",
				      describe_values(control_overwritten(view)), "no_lane",
				      describe_values(view->no_lane)));
}

static json_t *describe_amount(const struct delivery_amount *amount)
{
	json_t *object =
		json_pack("{sososo}", "requests", json_from_count(amount->requests), "bytes",
			  json_from_count(amount->bytes), "cpu_seconds", seconds(amount->cpu_ns));

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		char key[64];

		snprintf(key, sizeof key, "%s_requests", profile_type_table[type].series);
		if (delivery_series_words(type))
			json_set_count(object, key, amount->by_series[type]);
	}
	return object;
}

static void add_delivery(json_t *reply, const struct delivery_counters *counters)
{
	json_t *dropped = json_object();
	json_t *spool = describe_amount(&counters->waiting);

	for (enum drop_cause cause = 0; cause < DROP_CAUSE_COUNT; cause++)
		json_object_set_new(dropped, drop_cause_name(cause),
				    describe_amount(&counters->dropped[cause]));
	json_set_count(spool, "disk_bytes", counters->spool_bytes);
	json_set_count(spool, "max_bytes", counters->spool_max_bytes);
	json_set_count(spool, "write_failures", counters->spool_write_failures);
	json_object_set_new(reply, "delivered", describe_amount(&counters->delivered));
	json_object_set_new(reply, "last_delivery_time_seconds",
			    time_or_null(counters->last_delivery_ns));
	json_set_count(reply, "failed_attempts", counters->failed_attempts);
	json_object_set_new(reply, "dropped", dropped);
	json_object_set_new(reply, "spool", spool);
}

/* The later of the last failed delivery and the last logged problem. Neither includes the other. */
static json_t *describe_last_error(const struct delivery_counters *counters)
{
	struct log_problem logged;

	log_last_problem(&logged);
	bool is_logged = logged.time_ns > counters->last_error_ns;
	uint64_t time_ns = is_logged ? logged.time_ns : counters->last_error_ns;
	if (!time_ns)
		return json_null();
	return json_pack("{soso}", "time_seconds", seconds(time_ns), "message",
			 json_from_text(is_logged ? logged.text : counters->last_error));
}

int control_status(const struct control_context *context, const json_t *request, json_t *reply,
		   struct error *error)
{
	struct delivery_counters counters;

	(void)request, (void)error;
	json_object_set_new(reply, "listen", text_or_null(context->listen));
	json_object_set_new(reply, "version", json_string(RINGPROF_VERSION));
	json_object_set_new(reply, "pid", json_integer(getpid()));
	json_object_set_new(reply, "dir", json_from_text(context->folder));
	json_object_set_new(reply, "start_time_seconds", seconds(context->started_ns));
	json_object_set_new(reply, "server", text_or_null(context->settings->server));
	json_object_set_new(reply, "interval_seconds", seconds(context->settings->interval_ns));
	json_object_set_new(reply, "stuck", text_or_null(status_feed_stuck(context->status)));
	add_view(reply, status_view_get(context->status));
	status_view_put();
	delivery_read(context->delivery, &counters);
	add_delivery(reply, &counters);
	json_object_set_new(reply, "last_error", describe_last_error(&counters));
	return 0;
}
