/* The "top" command: the hottest functions of the next few seconds, overall, by host and by tag. */
#include "exporter/base/memory.h"
#include "exporter/model/ranking.h"
#include "exporter/model/window.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/mailbox.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TAGS 32
#define MAX_GROUPS 50 /* for each tag */
#define MAX_ROWS 200
#define MAX_NAME_BYTES 512

/* The samples that have one value for a label. */
struct group {
	uint32_t value;
	uint32_t app;
	uint64_t amount;
	uint32_t first_sample; /* head of a list linked by `next_sample`: an id + 1, or 0 */
};

struct grouping {
	const struct profile *profile;
	const struct measure *measure;
	uint32_t *next_sample; /* by sample id */
	struct function_names names;
	struct ranking functions;
};

struct top_keys control_top_keys(const struct measure *measure)
{
	const struct profile_type_info *info = &profile_type_table[measure->type];
	struct top_keys keys = {"", "self_seconds", "total_seconds", NS_PER_SECOND};

	if (measure->is_count)
		return (struct top_keys){"objects", "self_objects", "total_objects", 1};
	if (info->weighs_bytes)
		return (struct top_keys){"bytes", "self_bytes", "total_bytes", 1};
	snprintf(keys.group, sizeof keys.group, "%s_seconds", info->name);
	return keys;
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return (a->amount < b->amount) - (a->amount > b->amount);
}

static json_t *describe_function(const struct ranked_function *row, struct top_keys keys)
{
	const struct named_function *function = row->function;
	AUTO_FREE char *cut = function->place
				      ? function_name_shortened(function->identity.name,
								function->place, MAX_NAME_BYTES)
				      : NULL;
	const char *name = cut ? cut : function->text;
	json_t *json =
		json_pack("{sosfsf}", "name", json_from_bytes(name, strnlen(name, MAX_NAME_BYTES)),
			  keys.self, (double)row->self_weight / keys.unit, keys.total,
			  (double)row->total_weight / keys.unit);

	/* Sent separately too, so that a client can shorten the name and still show the place. */
	if (cut)
		json_object_set_new(
			json, "place",
			json_from_bytes(function->place, strnlen(function->place, MAX_NAME_BYTES)));
	return json;
}

static json_t *describe_group(struct grouping *grouping, const struct group *group, size_t max_rows)
{
	struct top_keys keys = control_top_keys(grouping->measure);
	json_t *functions = json_array();

	for (uint32_t next = group->first_sample; next; next = grouping->next_sample[next - 1])
		ranking_add_sample(&grouping->functions, next - 1);
	size_t count = ranking_finish(&grouping->functions);
	for (size_t i = 0; i < count && i < max_rows; i++)
		json_array_append_new(functions,
				      describe_function(&grouping->functions.rows[i], keys));
	return json_pack("{sssfso}", "value", profile_string(grouping->profile, group->value),
			 keys.group, (double)group->amount / keys.unit, "functions", functions);
}

/* Groups the samples by their value for the label `key`, and describes the busiest groups. Samples
 * without that label are in the group "". */
static json_t *rank_by(struct grouping *grouping, const char *key, bool with_apps)
{
	const struct profile *profile = grouping->profile;
	AUTO_FREE struct group *groups =
		memory_zeroed(profile->label_sets.count + 1, sizeof *groups);
	AUTO(interner) values = {0};
	json_t *list = json_array();

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		if (profile_sample(profile, id)->type != grouping->measure->type)
			continue;

		uint32_t value = profile_label_value(profile, id, key);
		struct group *group = &groups[interner_add(&values, &value, sizeof value)];

		group->value = value;
		if (with_apps)
			group->app = profile_label_value(profile, id, LABEL_SERVICE_NAME);
		group->amount =
			profile_sum(group->amount, profile_measure(profile, id, grouping->measure));
		grouping->next_sample[id] = group->first_sample;
		group->first_sample = id + 1;
	}

	size_t count = values.count;
	qsort(groups, count, sizeof *groups, compare_groups);
	for (size_t i = 0; i < count && i < MAX_GROUPS; i++) {
		json_t *group = describe_group(
			grouping, &groups[i], MAX_ROWS / (count < MAX_GROUPS ? count : MAX_GROUPS));

		if (with_apps && groups[i].value)
			json_object_set_new(group, "app",
					    json_string(profile_string(profile, groups[i].app)));
		json_array_append_new(list, group);
	}
	return json_pack("{soso}", "group_count", json_from_count(count), "groups", list);
}

/* `wanted_key`, unless it is 0, is ranked however many others there are. */
static json_t *rank_tags(struct grouping *grouping, uint32_t wanted_key)
{
	const struct profile *profile = grouping->profile;
	AUTO(interner) keys = {0};
	json_t *tags = json_object();

	if (wanted_key)
		interner_add_text(&keys, profile_string(profile, wanted_key));
	for (uint32_t set = 0; set < profile->label_sets.count; set++) {
		size_t count;
		const struct profile_label *labels = profile_label_set(profile, set, &count);

		for (size_t i = 0; i < count && keys.count < MAX_TAGS; i++)
			if (strcmp(profile_string(profile, labels[i].key), LABEL_HOST) != 0)
				interner_add_text(&keys, profile_string(profile, labels[i].key));
	}
	for (uint32_t i = 0; i < keys.count; i++) {
		const char *key = interner_key(&keys, i, NULL);

		json_object_set_new(tags, key, rank_by(grouping, key, false));
	}
	return tags;
}

int control_check_recorded(const struct profile *profile, const struct measure *measure,
			   struct error *error)
{
	const char *kind = profile_type_table[measure->type].kind;

	if (profile->types & profile_types_of_same_kind(measure->type))
		return 0;
	return error_set(error, -ENOENT,
			 "no such host records a %s profile; start it with --profile %s or "
			 "RINGPROF_PROFILE=%s",
			 kind, kind, kind);
}

int control_top(const struct control_context *context, const json_t *request, json_t *reply,
		struct error *error)
{
	double seconds = json_number_at(request, "seconds");
	const char *type = json_text_at(request, "type");
	const struct measure *measure = measure_named(type);
	struct profile *profile;

	if (*type && !measure)
		return error_set(error, -EINVAL, "type must be %s", measure_names().text);
	if (seconds < TOP_MIN_SECONDS || seconds > TOP_MAX_SECONDS)
		return error_set(error, -ERANGE, "seconds must be from %g to %d", TOP_MIN_SECONDS,
				 TOP_MAX_SECONDS);

	struct pull_request pull = {.types = measure ? TYPE_BIT(measure->type) : TYPES_ALL,
				    .duration_ns = (uint64_t)(seconds * NS_PER_SECOND),
				    .labels_hosts = true};
	snprintf(pull.app, sizeof pull.app, "%s", json_text_at(request, "app"));

	int result = mailbox_pull(context->mailbox, &pull, &profile, error);
	if (result < 0)
		return result;
	if (measure && (result = control_check_recorded(profile, measure, error)) < 0) {
		profile_free(profile);
		return result;
	}
	if (!measure)
		measure = measure_first(profile->types);

	uint32_t wanted_key = profile_add_string(profile, json_text_at(request, "tag"));
	struct grouping grouping = {
		profile, measure,
		.next_sample = memory_zeroed(profile->samples.count, sizeof(uint32_t))};
	function_names_init(&grouping.names, profile);
	ranking_init(&grouping.functions, &grouping.names, measure);
	json_object_set_new(reply, "type", json_string(measure->name));
	json_object_set_new(reply, "seconds",
			    json_real((double)profile->duration_ns / NS_PER_SECOND));
	json_object_set_new(reply, "all", rank_by(&grouping, "", false));
	json_object_set_new(reply, "hosts", rank_by(&grouping, LABEL_HOST, true));
	json_object_set_new(reply, "tags", rank_tags(&grouping, wanted_key));
	free(grouping.next_sample);
	ranking_fini(&grouping.functions);
	function_names_fini(&grouping.names);
	profile_free(profile);
	return 0;
}
