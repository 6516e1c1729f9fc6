/* The hottest functions of a short while: of all hosts, of each, and of each value of each tag. */
#include "exporter/aggregate/tap.h"
#include "exporter/base/memory.h"
#include "exporter/control/handlers.h"
#include "exporter/control/json_text.h"
#include "exporter/pipeline/live.h"
#include "shm/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TAGS 32
#define MAX_GROUPS 50 /* for each tag */
#define MAX_ROWS 200
#define MAX_NAME_BYTES 512
#define NO_KEY UINT32_MAX

/* The samples that have one value for a label. */
struct group {
	uint32_t value;
	uint32_t app;
	uint64_t cpu_ns;
	uint32_t first_sample; /* its id + 1; the rest follow by `next_sample` */
};

/* A function's copies in several files or processes count together. */
struct row {
	const char *name;
	uint32_t name_id;
	uint32_t counted_sample; /* its id + 1, so that recursion counts once */
	uint64_t self_ns;
	uint64_t total_ns;
};

struct ranking {
	const struct profile *profile;
	uint32_t service_key;
	uint32_t *next_sample; /* by sample id */
	uint32_t *row_of;      /* by string id: 1 + an index into `rows`, or 0 */
	struct row *rows;
	size_t row_count;
};

static uint32_t label_value(const struct profile *profile, uint32_t sample, uint32_t key)
{
	size_t count;
	const struct profile_label *labels =
		profile_label_set(profile, profile_sample(profile, sample)->label_set, &count);

	for (size_t i = 0; i < count; i++)
		if (labels[i].key == key)
			return labels[i].value;
	return 0;
}

static struct row *find_row(struct ranking *ranking, uint32_t name)
{
	if (!ranking->row_of[name]) {
		ranking->rows[ranking->row_count++] = (struct row){
			.name = profile_string(ranking->profile, name), .name_id = name};
		ranking->row_of[name] = ranking->row_count;
	}
	return &ranking->rows[ranking->row_of[name] - 1];
}

static void count_sample(struct ranking *ranking, uint32_t id)
{
	const struct profile *profile = ranking->profile;
	uint64_t weight = profile->values[id].weight;
	size_t depth;
	const uint32_t *stack = profile_stack(profile, profile_sample(profile, id)->stack, &depth);

	for (size_t frame = 0; frame < depth; frame++) {
		const struct profile_location *location = profile_location(profile, stack[frame]);

		for (uint32_t i = 0; i < location->line_count; i++) {
			struct row *row = find_row(
				ranking,
				profile_function(profile, location->lines[i].function)->name);

			if (frame == 0 && i == 0)
				row->self_ns = profile_sum(row->self_ns, weight);
			if (row->counted_sample != id + 1)
				row->total_ns = profile_sum(row->total_ns, weight);
			row->counted_sample = id + 1;
		}
	}
}

static int larger_first(uint64_t left, uint64_t right)
{
	return (left < right) - (left > right);
}

static int compare_rows(const void *left_row, const void *right_row)
{
	const struct row *left = left_row, *right = right_row;

	if (left->self_ns != right->self_ns)
		return larger_first(left->self_ns, right->self_ns);
	if (left->total_ns != right->total_ns)
		return larger_first(left->total_ns, right->total_ns);
	return strcmp(left->name, right->name);
}

static int compare_groups(const void *left, const void *right)
{
	return larger_first(((const struct group *)left)->cpu_ns,
			    ((const struct group *)right)->cpu_ns);
}

static json_t *describe_group(struct ranking *ranking, const struct group *group, size_t max_rows)
{
	json_t *functions = json_array();

	ranking->row_count = 0;
	for (uint32_t next = group->first_sample; next; next = ranking->next_sample[next - 1])
		count_sample(ranking, next - 1);
	qsort(ranking->rows, ranking->row_count, sizeof *ranking->rows, compare_rows);
	for (size_t i = 0; i < ranking->row_count; i++) {
		const struct row *row = &ranking->rows[i];

		ranking->row_of[row->name_id] = 0;
		if (i < max_rows)
			json_array_append_new(
				functions,
				json_pack("{sosfsf}", "name",
					  json_from_bytes(row->name,
							  strnlen(row->name, MAX_NAME_BYTES)),
					  "self_seconds", (double)row->self_ns / NS_PER_SECOND,
					  "total_seconds", (double)row->total_ns / NS_PER_SECOND));
	}
	return json_pack("{sssfso}", "value", profile_string(ranking->profile, group->value),
			 "cpu_seconds", (double)group->cpu_ns / NS_PER_SECOND, "functions",
			 functions);
}

/* The busiest groups, and how many there are. The group "" has the samples without the label. */
static json_t *rank_by(struct ranking *ranking, uint32_t key, bool with_apps)
{
	const struct profile *profile = ranking->profile;
	struct group *groups = memory_zeroed(profile->label_sets.count + 1, sizeof *groups);
	struct interner values = {0};
	json_t *list = json_array();

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint32_t value = label_value(profile, id, key);
		struct group *group = &groups[interner_add(&values, &value, sizeof value)];

		group->value = value;
		group->app = label_value(profile, id, ranking->service_key);
		group->cpu_ns = profile_sum(group->cpu_ns, profile->values[id].weight);
		ranking->next_sample[id] = group->first_sample;
		group->first_sample = id + 1;
	}

	size_t count = values.count;
	qsort(groups, count, sizeof *groups, compare_groups);
	for (size_t i = 0; i < count && i < MAX_GROUPS; i++) {
		json_t *group = describe_group(
			ranking, &groups[i], MAX_ROWS / (count < MAX_GROUPS ? count : MAX_GROUPS));

		if (with_apps && groups[i].value)
			json_object_set_new(group, "app",
					    json_string(profile_string(profile, groups[i].app)));
		json_array_append_new(list, group);
	}
	interner_fini(&values);
	free(groups);
	return json_pack("{soso}", "group_count", json_from_count(count), "groups", list);
}

static json_t *rank_tags(struct ranking *ranking, uint32_t host_key, uint32_t wanted_key)
{
	const struct profile *profile = ranking->profile;
	struct interner keys = {0};
	json_t *tags = json_object();

	if (wanted_key)
		interner_add(&keys, &wanted_key, sizeof wanted_key);
	for (uint32_t set = 0; set < profile->label_sets.count; set++) {
		size_t count;
		const struct profile_label *labels = profile_label_set(profile, set, &count);

		for (size_t i = 0; i < count && keys.count < MAX_TAGS; i++)
			if (labels[i].key != host_key)
				interner_add(&keys, &labels[i].key, sizeof labels[i].key);
	}
	for (uint32_t i = 0; i < keys.count; i++) {
		uint32_t key = *(const uint32_t *)interner_key(&keys, i, NULL);

		json_object_set_new(tags, profile_string(profile, key),
				    rank_by(ranking, key, false));
	}
	interner_fini(&keys);
	return tags;
}

int control_top(const struct control_context *context, const json_t *request, json_t *reply,
		struct settings_error *error)
{
	double seconds = json_number_at(request, "seconds");
	struct profile *profile;

	if (seconds < TOP_MIN_SECONDS || seconds > TOP_MAX_SECONDS)
		return settings_fail(error, -ERANGE, "seconds must be from %g to %d",
				     TOP_MIN_SECONDS, TOP_MAX_SECONDS);
	int result = live_profile(context->live, (uint64_t)(seconds * NS_PER_SECOND),
				  json_text_at(request, "app"), true, &profile, error);
	if (result < 0)
		return result;

	uint32_t host_key = profile_add_string(profile, TAP_LABEL_HOST);
	uint32_t wanted_key = profile_add_string(profile, json_text_at(request, "tag"));
	struct ranking ranking = {profile,
				  .service_key = profile_add_string(profile, LABEL_SERVICE_NAME)};

	ranking.next_sample = memory_zeroed(profile->samples.count + 1, sizeof(uint32_t));
	ranking.row_of = memory_zeroed(profile->strings.count, sizeof(uint32_t));
	ranking.rows = memory_zeroed(profile->strings.count, sizeof(struct row));
	json_object_set_new(reply, "seconds",
			    json_real((double)profile->duration_ns / NS_PER_SECOND));
	json_object_set_new(reply, "all", rank_by(&ranking, NO_KEY, false));
	json_object_set_new(reply, "hosts", rank_by(&ranking, host_key, true));
	json_object_set_new(reply, "tags", rank_tags(&ranking, host_key, wanted_key));
	free(ranking.next_sample);
	free(ranking.row_of);
	free(ranking.rows);
	profile_free(profile);
	return 0;
}
