#include "exporter/ship/delivery.h"
#include "exporter/base/cleanup.h"
#include "shm/base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *drop_cause_name(enum drop_cause cause)
{
	static const char *const names[DROP_CAUSE_COUNT] = {
		[DROP_REFUSED] = "refused", [DROP_SPOOL_FULL] = "spool_full",
		[DROP_TOO_OLD] = "too_old", [DROP_DISK_FULL] = "disk_full",
		[DROP_DAMAGED] = "damaged", [DROP_AT_EXIT] = "at_exit",
	};

	return names[cause];
}

static enum profile_type first_of_series(enum profile_type type)
{
	enum profile_type first = 0;

	while (strcmp(profile_type_table[first].series, profile_type_table[type].series) != 0)
		first++;
	return first;
}

struct delivery_amount delivery_of_request(enum profile_type type, uint64_t bytes, uint64_t cpu_ns)
{
	struct delivery_amount amount = {.requests = 1, .bytes = bytes, .cpu_ns = cpu_ns};

	amount.by_series[type < PROFILE_TYPE_COUNT ? first_of_series(type) : PROFILE_TYPE_COUNT] =
		1;
	return amount;
}

static void add_multiple(struct delivery_amount *sum, const struct delivery_amount *part,
			 uint64_t factor)
{
	sum->requests += factor * part->requests;
	sum->bytes += factor * part->bytes;
	sum->cpu_ns += factor * part->cpu_ns;
	for (size_t i = 0; i <= PROFILE_TYPE_COUNT; i++)
		sum->by_series[i] += factor * part->by_series[i];
}

void delivery_add(struct delivery_amount *sum, const struct delivery_amount *part)
{
	add_multiple(sum, part, 1);
}

void delivery_subtract(struct delivery_amount *sum, const struct delivery_amount *part)
{
	add_multiple(sum, part, (uint64_t)-1);
}

const char *delivery_series_words(enum profile_type type)
{
	const struct profile_type_info *info = &profile_type_table[type];

	if (type == PROFILE_CPU || first_of_series(type) != type)
		return NULL;
	return info->series_words ? info->series_words : info->series;
}

struct delivery_text delivery_describe(struct delivery_amount amount)
{
	struct delivery_text out = {""};
	uint64_t cpu_requests =
		amount.requests; /* includes those of a damaged file, whose type is unknown */

	for (size_t type = 0; type <= PROFILE_TYPE_COUNT; type++)
		cpu_requests -= type == PROFILE_CPU ? 0 : amount.by_series[type];
	if (cpu_requests)
		snprintf(out.text, sizeof out.text, "%.2fs of CPU time",
			 (double)amount.cpu_ns / NS_PER_SECOND);
	for (enum profile_type type = 0; type <= PROFILE_TYPE_COUNT; type++) {
		const char *words = type < PROFILE_TYPE_COUNT ? delivery_series_words(type)
							      : "a type from a newer release";
		size_t size = strlen(out.text);

		if (words && amount.by_series[type])
			snprintf(out.text + size, sizeof out.text - size, "%s%" PRIu64 " of %s",
				 size ? ", " : "", amount.by_series[type], words);
	}
	return out;
}

void delivery_publish(struct delivery *delivery, const struct delivery_counters *counters)
{
	AUTO_LOCK(&delivery->lock);
	delivery->counters = *counters;
}

void delivery_read(struct delivery *delivery, struct delivery_counters *out)
{
	AUTO_LOCK(&delivery->lock);
	*out = delivery->counters;
}
