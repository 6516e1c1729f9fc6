#include "exporter/output/formats/push.h"
#include "exporter/base/memory.h"
#include "exporter/model/module_names.h"
#include "exporter/output/formats/otlp.h"
#include "exporter/output/formats/otlp_conventions.h"
#include "exporter/output/formats/pprof.h"
#include "exporter/output/formats/push_labels.h"
#include "exporter/output/formats/push_limits.h"
#include "exporter/output/formats/push_trim.h"
#include "proto/push.pb-c.h"
#include "shm/base/clock.h"
#include "shm/settings/sources.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_RESOURCES 256 /* in one request */

/* Parts that are collected to share one OTLP request. */
struct bundle {
	struct profile_part parts[MAX_RESOURCES];
	struct profile_label labels[MAX_RESOURCES][PUSH_MAX_LABELS];
	size_t count;
	size_t bytes; /* their sizes if each were sent alone, which a server may charge */
};

struct splitter {
	const struct settings *settings;
	const struct profile *profile;
	uint32_t *resource_by_label_set;
	uint64_t next_offset_ns; /* within the profile's millisecond */
	struct bundle *bundle;   /* only in OpenTelemetry's dialect */
	push_callback *callback;
	void *context;
};

struct series {
	Push__Label labels[PUSH_MAX_LABELS];
	Push__Label *pointers[PUSH_MAX_LABELS];
	size_t count;
};

const char *push_path(const struct settings *settings)
{
	if (settings->protocol != PROTOCOL_OTLP)
		return "/push.v1.PusherService/Push";
	return settings->otlp_path ? settings->otlp_path : OTLP_PROFILES_PATH;
}

const char *push_content_type(enum push_protocol protocol)
{
	return protocol == PROTOCOL_OTLP ? "application/x-protobuf" : "application/proto";
}

static void series_add(struct series *series, const char *name, const char *value)
{
	Push__Label *label = &series->labels[series->count];

	push__label__init(label);
	label->name = (char *)name;
	label->value = (char *)value;
	series->pointers[series->count++] = label;
}

/* The labels that `part` leaves off its samples become those of the series. */
static void encode_series(const struct profile *profile, const struct profile_part *part,
			  const struct buffer *pprof, struct buffer *body)
{
	struct series labels = {.count = 0};

	/* Without this a server may take values as running totals, and subtract them. */
	series_add(&labels, "__delta__", "false");
	series_add(&labels, "__name__", profile_type_table[part->default_measure->type].series);
	for (size_t i = 0; i < part->omitted_label_count; i++)
		series_add(&labels, profile_string(profile, part->omitted_labels[i].key),
			   profile_string(profile, part->omitted_labels[i].value));

	Push__Profile content = PUSH__PROFILE__INIT;
	Push__Series series = PUSH__SERIES__INIT;
	Push__Request message = PUSH__REQUEST__INIT;
	content.pprof = (ProtobufCBinaryData){.len = pprof->size, .data = pprof->bytes};
	series.n_labels = labels.count;
	series.labels = labels.pointers;
	series.n_profiles = 1;
	series.profiles = (Push__Profile *[]){&content};
	message.n_series = 1;
	message.series = (Push__Series *[]){&series};

	push__request__pack(&message,
			    buffer_extend(body, push__request__get_packed_size(&message)));
}

/* Only OTLP takes more than one part. Only the push API takes `pprof`, which is that part encoded.
 */
static struct request *make_request(const struct settings *settings, const struct profile *profile,
				    const struct profile_part *parts, size_t count,
				    const struct buffer *pprof)
{
	AUTO(buffer) body = {0};

	if (!pprof || settings->protocol == PROTOCOL_OTLP)
		otlp_encode(profile, parts, count, otlp_is_standard(settings), &body);
	else
		encode_series(profile, parts, pprof, &body);
	buffer_gzip(&body);

	struct request *request = memory_zeroed(1, sizeof *request + body.size);
	request->time_ns = parts->time_ns;
	request->type = parts->default_measure->type;
	for (size_t at = 0; request->type == PROFILE_CPU && at < count; at++)
		for (size_t i = 0; i < parts[at].sample_count; i++)
			request->weight = profile_sum(request->weight,
						      profile->values[parts[at].samples[i]].weight);
	request->body_bytes = body.size;
	memcpy(request->body, body.bytes, body.size);
	return request;
}

static bool all_have_label(const struct profile *profile, const struct profile_part *part,
			   struct profile_label wanted)
{
	for (size_t i = 0; i < part->sample_count; i++) {
		size_t count;
		const struct profile_label *labels =
			profile_sample_labels(profile, part->samples[i], &count);

		while (count > 0 && labels[count - 1].key != wanted.key)
			count--;
		if (count == 0 || labels[count - 1].value != wanted.value)
			return false;
	}
	return true;
}

static bool stays_on_sample(const struct settings *settings, const char *name)
{
	return push_label_is_per_sample(name) ||
	       (otlp_is_standard(settings) && otlp_describes_sample(name));
}

static size_t find_common_labels(const struct splitter *splitter, const struct profile_part *part,
				 struct profile_label common[PUSH_MAX_LABELS])
{
	const struct profile *profile = splitter->profile;
	size_t common_count = 0;
	size_t count;
	const struct profile_label *labels =
		profile_sample_labels(profile, part->samples[0], &count);

	for (size_t i = 0; i < count; i++)
		if (!stays_on_sample(splitter->settings, profile_string(profile, labels[i].key)) &&
		    all_have_label(profile, part, labels[i]))
			common[common_count++] = labels[i];
	return common_count;
}

static void send_parts(struct splitter *splitter, struct profile_part *parts, size_t count,
		       const struct buffer *pprof)
{
	const struct settings *settings = splitter->settings;

	splitter->callback(splitter->context,
			   make_request(settings, splitter->profile, parts, count, pprof));
	if (settings->protocol != PROTOCOL_OTLP || !parts->with_counts)
		return;
	/* An OTLP profile has one sample type, so the counts need a second one. It gets its own
	 * request: a server charges and accepts profiles one by one, so a request with both might
	 * never pass its rate limit, and a retry would repeat the first. */
	for (size_t i = 0; i < count; i++)
		parts[i].default_measure = measure_count(parts[i].default_measure->type);
	splitter->callback(splitter->context,
			   make_request(settings, splitter->profile, parts, count, pprof));
}

static void send_bundle(struct splitter *splitter)
{
	struct bundle *bundle = splitter->bundle;

	if (!bundle || bundle->count == 0)
		return;
	send_parts(splitter, bundle->parts, bundle->count, NULL);
	bundle->count = bundle->bytes = 0;
}

/* Bundling matters: with a request for each, hundreds of short processes would take longer to send
 * than to run. */
static void add_to_bundle(struct splitter *splitter, const struct profile_part *part, size_t bytes)
{
	struct bundle *bundle = splitter->bundle;

	if (bundle->count == MAX_RESOURCES || bundle->bytes + bytes > PUSH_TARGET_BYTES ||
	    bundle->parts[0].types != part->types)
		send_bundle(splitter);

	size_t at = bundle->count++;
	bundle->parts[at] = *part;
	bundle->parts[at].omitted_labels =
		memcpy(bundle->labels[at], part->omitted_labels,
		       part->omitted_label_count * sizeof *part->omitted_labels);
	bundle->bytes += bytes;
}

static size_t label_bytes(const struct profile *profile, const struct profile_part *part)
{
	size_t bytes = 0;

	for (size_t i = 0; i < part->omitted_label_count; i++)
		bytes += strlen(profile_string(profile, part->omitted_labels[i].key)) +
			 strlen(profile_string(profile, part->omitted_labels[i].value));
	return bytes;
}

/* Sends the samples as one profile, or returns false if that would be too large. One sample always
 * fits. The server's limit is on the size in pprof, even for OTLP. */
static bool try_send(struct splitter *splitter, const uint32_t *samples, size_t count)
{
	const struct profile *profile = splitter->profile;
	struct profile_label common[PUSH_MAX_LABELS];
	struct buffer pprof = {0};
	enum profile_type type = profile_sample(profile, samples[0])->type;
	const struct profile_type_info *info = &profile_type_table[type];
	uint64_t time_ns =
		info->is_gauge && profile->inuse_ns ? profile->inuse_ns : profile->start_ns;
	struct profile_part part = {
		.types = TYPE_BIT(type),
		.with_counts = info->weighs_bytes,
		.default_measure = measure_weight(type),
		.samples = samples,
		.sample_count = count,
		.omitted_labels = common,
		.time_ns = time_ns / NS_PER_MS * NS_PER_MS + splitter->next_offset_ns,
	};

	bool is_otlp = splitter->settings->protocol == PROTOCOL_OTLP;
	size_t growth_bytes = is_otlp ? otlp_growth_bytes(profile, &part) : 0;

	if (growth_bytes > PUSH_TARGET_BYTES && count > 1)
		return false;
	part.omitted_label_count = find_common_labels(splitter, &part, common);
	size_t bytes = pprof_encode_part(profile, &part, is_otlp ? NULL : &pprof) + growth_bytes;
	bool fits = bytes <= PUSH_TARGET_BYTES || count == 1;
	if (fits && splitter->bundle)
		add_to_bundle(splitter, &part, bytes + label_bytes(profile, &part));
	else if (fits)
		send_parts(splitter, &part, 1, &pprof);
	if (fits)
		splitter->next_offset_ns = (splitter->next_offset_ns + 1) % NS_PER_MS;
	buffer_fini(&pprof);
	return fits;
}

/* The step halves when a request comes out too large, and grows back a little after each fit. */
static void send_group(struct splitter *splitter, const uint32_t *samples, size_t count)
{
	size_t step = PUSH_MAX_SAMPLES;

	while (count > 0) {
		step = MIN(step, count);
		if (!try_send(splitter, samples, step)) {
			step /= 2;
			continue;
		}
		samples += step;
		count -= step;
		step = MIN(step + step / 8 + 1, PUSH_MAX_SAMPLES);
	}
}

/* Returns the number of each label set's resource, for free(). A profile that we send covers one
 * resource. That is a service, or in OpenTelemetry's dialect a service together with the labels
 * of the process, the pod and the like. */
static uint32_t *number_resources(const struct profile *profile, const struct settings *settings)
{
	uint32_t *numbers = memory_zeroed(profile->label_sets.count, sizeof *numbers);
	AUTO(interner) resources = {0};

	for (uint32_t id = 0; id < profile->label_sets.count; id++) {
		struct profile_label own[PUSH_MAX_LABELS];
		size_t own_count = 0;
		size_t count;
		const struct profile_label *labels = profile_label_set(profile, id, &count);

		for (size_t i = 0; i < count; i++) {
			const char *name = profile_string(profile, labels[i].key);

			if (strcmp(name, LABEL_SERVICE_NAME) == 0 ||
			    (otlp_is_standard(settings) && otlp_describes_resource(name)))
				own[own_count++] = labels[i];
		}
		numbers[id] = interner_add(&resources, own, own_count * sizeof *own);
	}
	return numbers;
}

/* Samples of one group may share a profile. Types are kept apart, because the server would take a
 * column of zeros to mean that no memory is in use. */
static uint64_t group_of(const struct splitter *splitter, uint32_t sample)
{
	const struct profile_sample_key *key = profile_sample(splitter->profile, sample);

	return (uint64_t)key->type << 32 | splitter->resource_by_label_set[key->label_set];
}

static int compare_by_group(const void *left_sample, const void *right_sample, void *splitter)
{
	uint32_t left = *(const uint32_t *)left_sample;
	uint32_t right = *(const uint32_t *)right_sample;

	if (group_of(splitter, left) != group_of(splitter, right))
		return group_of(splitter, left) < group_of(splitter, right) ? -1 : 1;
	return (left > right) - (left < right);
}

void push_encode(const struct profile *profile, const struct settings *settings, uint64_t nonce,
		 push_callback *callback, void *context)
{
	const struct profile *named = settings->module_in_names ? module_names_new(profile) : NULL;
	struct profile *trimmed = push_trim(named ? named : profile, settings);
	uint32_t count = trimmed->samples.count;
	AUTO_FREE uint32_t *samples = memory_zeroed(count, sizeof *samples);
	struct splitter splitter = {
		.settings = settings,
		.profile = trimmed,
		.resource_by_label_set = number_resources(trimmed, settings),
		.next_offset_ns = nonce % NS_PER_MS,
		.bundle =
			otlp_is_standard(settings) ? memory_zeroed(1, sizeof(struct bundle)) : NULL,
		.callback = callback,
		.context = context,
	};

	for (uint32_t id = 0; id < count; id++)
		samples[id] = id;
	qsort_r(samples, count, sizeof *samples, compare_by_group, &splitter);
	for (uint32_t first = 0, end = 0; first < count; first = end) {
		uint64_t group = group_of(&splitter, samples[first]);

		while (end < count && group_of(&splitter, samples[end]) == group)
			end++;
		send_group(&splitter, samples + first, end - first);
	}
	send_bundle(&splitter);

	free(splitter.bundle);
	free(splitter.resource_by_label_set);
	profile_free(trimmed);
	module_names_free(named);
}

struct request *push_encode_empty(const struct settings *settings)
{
	struct profile *profile = profile_new();
	AUTO(buffer) pprof = {0};
	struct profile_label service = {
		.key = profile_add_string(profile, LABEL_SERVICE_NAME),
		.value = profile_add_string(profile, "ringprof"),
	};
	struct profile_part part = {
		.types = TYPE_BIT(PROFILE_CPU),
		.default_measure = measure_weight(PROFILE_CPU),
		.omitted_labels = &service,
		.omitted_label_count = 1,
		.time_ns = clock_ns(CLOCK_REALTIME),
	};

	pprof_encode_part(profile, &part, &pprof);

	struct request *request = make_request(settings, profile, &part, 1, &pprof);
	profile_free(profile);
	return request;
}
