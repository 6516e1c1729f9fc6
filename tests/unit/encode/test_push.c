#include "exporter/output/formats/push.h"
#include "proto/pprof.pb-c.h"
#include "proto/push.pb-c.h"
#include "shm/base/clock.h"
#include "tests/unit/encode/builder.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PUSHES 64
#define SPAN "00112233445566ff"
#define TRACE "00112233445566ff00112233445566ff"

struct push {
	Push__Request *request;
	const Push__Series *series;
	Pprof__Profile *pprof;
};

static struct push pushes[MAX_PUSHES];
static size_t push_count;
static uint64_t pushed_weight;

static void tear_down(void)
{
	for (size_t i = 0; i < push_count; i++) {
		push__request__free_unpacked(pushes[i].request, NULL);
		pprof__profile__free_unpacked(pushes[i].pprof, NULL);
	}
	builder_tear_down();
}

TestSuite(push, .init = builder_set_up, .fini = tear_down);

/* The limits are repeated here from the server's, so that a mistake in push_limits.h shows. */
static bool is_within_limits(const struct push *push, size_t bytes)
{
	const Pprof__Profile *pprof = push->pprof;
	bool fits = bytes <= 2 << 20 && pprof->n_samples <= 16000 && push->series->n_labels <= 30;

	for (size_t i = 0; i < push->series->n_labels; i++)
		fits &= strlen(push->series->labels[i]->name) <= 1024 &&
			strlen(push->series->labels[i]->value) <= 2048;
	for (size_t i = 0; i < pprof->n_samples; i++)
		fits &= pprof->samples[i]->n_location_ids <= 1000 &&
			pprof->samples[i]->values[0] > 0;
	for (size_t i = 0; i < pprof->n_locations; i++)
		fits &= pprof->locations[i]->n_lines <= 255;
	for (size_t i = 0; i < pprof->n_strings; i++)
		fits &= strlen(pprof->strings[i]) <= 65535;
	return fits;
}

static void receive(void *context, struct request *request)
{
	struct buffer body = gunzip(request->body, request->body_bytes);
	uint64_t weight = 0;

	(void)context;
	cr_assert_lt(push_count, MAX_PUSHES);
	struct push *push = &pushes[push_count++];
	push->request = push__request__unpack(NULL, body.size, body.bytes);
	push->series = push->request->series[0];
	cr_assert(push->request->n_series == 1 && push->series->n_profiles == 1);
	push->pprof = pprof__profile__unpack(NULL, push->series->profiles[0]->pprof.len,
					     push->series->profiles[0]->pprof.data);
	cr_assert(is_within_limits(push, body.size));

	for (size_t i = 0; i < push->pprof->n_samples; i++)
		weight += (uint64_t)push->pprof->samples[i]->values[0];
	cr_assert_eq(weight, request->weight);
	cr_assert_eq((uint64_t)push->pprof->time_ns, request->time_ns);
	cr_assert_eq(request->time_ns / NS_PER_MS, profile->start_ns / NS_PER_MS);
	for (const struct push *earlier = pushes; earlier < push; earlier++)
		cr_assert_neq(earlier->pprof->time_ns, push->pprof->time_ns);
	pushed_weight += weight;
	buffer_fini(&body);
	free(request);
}

/* Encodes the profile, and checks the server's limits, the timestamps and the total. */
static void encode(void)
{
	uint64_t weight = 0;

	push_encode(profile, &(struct settings){.protocol = PROTOCOL_PYROSCOPE}, 5 * NS_PER_MS - 1,
		    receive, NULL);
	for (uint32_t id = 0; id < profile->samples.count; id++)
		weight += profile->values[id].weight;
	cr_assert_eq(pushed_weight, weight);
}

static char text[16384];

static const char *series_labels(size_t push)
{
	const Push__Series *series = pushes[push].series;
	char *end = text;

	for (size_t i = 0; i < series->n_labels; i++)
		end += sprintf(end, "%s=%s ", series->labels[i]->name, series->labels[i]->value);
	return text;
}

static const char *sample_labels(size_t sample)
{
	const Pprof__Profile *pprof = pushes[0].pprof;
	char *end = text;

	*end = '\0';
	for (size_t i = 0; i < pprof->samples[sample]->n_labels; i++) {
		const Pprof__Label *label = pprof->samples[sample]->labels[i];

		end += sprintf(end, "%s=%s ", pprof->strings[label->key_index],
			       pprof->strings[label->value_index]);
	}
	return text;
}

static const char *function_at(size_t sample, size_t frame, size_t line)
{
	const Pprof__Profile *pprof = pushes[0].pprof;
	const Pprof__Location *location =
		pprof->locations[pprof->samples[sample]->location_ids[frame] - 1];

	return pprof->strings[pprof->functions[location->lines[line]->function_id - 1]->name_index];
}

static void add_labelled(const char *const *words)
{
	add_weight(make_stack(WORDS("main")), make_labels(words), 7);
}

#define FIXED_LABELS "__delta__=false __name__=process_cpu "

Test(push, a_profile_without_weight_makes_no_request)
{
	add_weight(make_stack(WORDS("main")), make_labels(WORDS("service_name", "shop")), 0);
	encode();
	cr_assert_eq(push_count, 0);
}

Test(push, each_service_has_a_request_and_common_labels_go_to_its_series)
{
	add_labelled(WORDS("service_name", "shop", "zone", "eu", "route", "a"));
	add_labelled(WORDS("service_name", "mail", "zone", "us"));
	add_labelled(WORDS("service_name", "shop", "zone", "eu", "route", "b", "user", "u"));
	add_labelled(WORDS("zone", "us"));
	encode();
	cr_assert_eq(push_count, 3);
	cr_assert_str_eq(series_labels(0), FIXED_LABELS "service_name=shop zone=eu ");
	cr_assert_str_eq(sample_labels(0), "route=a ");
	cr_assert_str_eq(sample_labels(1), "route=b user=u ");
	cr_assert_str_eq(series_labels(1), FIXED_LABELS "service_name=mail zone=us ");
	cr_assert_str_eq(series_labels(2), FIXED_LABELS "service_name=unknown_service zone=us ");
}

Test(push, span_and_trace_ids_never_make_a_series)
{
	add_labelled(WORDS("service_name", "shop", "span_id", SPAN, "trace_id", TRACE));
	encode();
	cr_assert_str_eq(series_labels(0), FIXED_LABELS "service_name=shop ");
	cr_assert_str_eq(sample_labels(0), "span_id=" SPAN " trace_id=" TRACE " ");
}

Test(push, odd_label_names_are_sanitized_and_stay_distinct)
{
	add_labelled(WORDS("service_name", "shop", "a.b", "dot", "a-b", "dash", "a_b", "plain",
			   "a_b_2", "taken", "9lives", "digit", "gr\u00f6\u00dfe", "size"));
	encode();
	cr_assert_str_eq(series_labels(0), FIXED_LABELS
			 "a_b=plain a_b_2=taken a_b_3=dash a_b_4=dot gr__e=size service_name=shop "
			 "tag_9lives=digit ");
}

Test(push, no_tag_gets_a_name_that_the_server_reserves)
{
	add_labelled(WORDS("service_name", "shop", "__name__", "1", "..delta__", "2",
			   "service.name", "3", "span_id", "4", "profile_id", SPAN, "trace.id",
			   TRACE));
	encode();
	cr_assert_str_eq(series_labels(0), FIXED_LABELS
			 "service_name=shop tag___delta__=2 tag___name__=1 tag_profile_id=" SPAN
			 " tag_service_name=3 tag_span_id=4 tag_trace_id=" TRACE " ");
}

Test(push, too_many_or_too_long_tags_keep_the_sample_and_its_service)
{
	struct profile_label labels[42] = {
		{profile_add_string(profile, "service_name"), profile_add_string(profile, "shop")},
		{profile_add_string(profile, "span_id"), profile_add_string(profile, SPAN)},
	};

	for (size_t i = 2; i < 42; i++) {
		char *key = make_long_name("key", i, i < 10 ? 8 : 3000);
		char *value = make_long_name("value", i, 3000);

		labels[i].key = profile_add_string(profile, key);
		labels[i].value = profile_add_string(profile, value);
		free(key);
		free(value);
	}
	add_weight(make_stack(WORDS("main")), profile_add_label_set(profile, labels, 42), 7);
	encode();
	cr_assert_eq(pushes[0].series->n_labels, 30);
	cr_assert_str_eq(pushes[0].series->labels[29]->value, "shop");
	cr_assert_str_eq(sample_labels(0), "span_id=" SPAN " ");
}

/* Adds stacks in which each frame has a distinct name, `name_bytes` long. */
static void add_stacks(size_t stack_count, size_t depth, size_t name_bytes)
{
	static uint32_t locations[2000];
	uint32_t labels = make_labels(WORDS("service_name", "shop"));

	for (size_t stack = 0; stack < stack_count; stack++) {
		for (size_t frame = 0; frame < depth; frame++) {
			char *name = make_long_name("f", stack * depth + frame, name_bytes);

			locations[frame] = profile_add_marker(profile, name);
			free(name);
		}
		add_weight(profile_add_stack(profile, locations, depth), labels, 1 + stack);
	}
}

Test(push, many_samples_are_split)
{
	add_stacks(40000, 1, 8);
	encode();
	cr_assert_eq(push_count, 3);
}

Test(push, many_bytes_are_split)
{
	add_stacks(500, 10, 1000);
	encode();
	cr_assert(push_count >= 3 && push_count <= 12, "%zu requests", push_count);
}

Test(push, a_stack_past_the_depth_limit_keeps_its_leaf_end_and_is_marked)
{
	add_stacks(1, 1000, 8);
	add_stacks(1, 1001, 8);
	encode();
	cr_assert_str_eq(function_at(0, 999, 0), "f999xxxx");
	cr_assert_str_eq(function_at(1, 0, 0), "f0xxxxxx");
	cr_assert_str_eq(function_at(1, 999, 0), "[truncated]");
}

Test(push, one_stack_larger_than_a_request_is_trimmed)
{
	add_stacks(1, 50, 70000);
	encode();
	cr_assert_eq(strncmp(function_at(0, 0, 0), "f0x", 3), 0);
	cr_assert_str_eq(function_at(0, pushes[0].pprof->samples[0]->n_location_ids - 1, 0),
			 "[truncated]");
}

Test(push, too_many_inlined_functions_keep_both_ends)
{
	const char *names[301] = {"innermost"};

	for (size_t i = 1; i < 300; i++)
		names[i] = i == 299 ? "outermost" : "between";
	uint32_t location = make_location(PROFILE_NO_MAPPING, 0, names);
	add_weight(profile_add_stack(profile, &location, 1), make_labels(WORDS("a", "b")), 7);
	encode();
	cr_assert_str_eq(function_at(0, 0, 0), "innermost");
	cr_assert_str_eq(function_at(0, 0, 254), "outermost");
}
