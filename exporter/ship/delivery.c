#include "exporter/ship/delivery.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct delivery {
	pthread_mutex_t lock;
	struct delivery_counters counters;
};

const char *drop_cause_name(enum drop_cause cause)
{
	static const char *const names[DROP_CAUSE_COUNT] = {
		[DROP_REFUSED] = "refused", [DROP_SPOOL_FULL] = "spool_full",
		[DROP_TOO_OLD] = "too_old", [DROP_DISK_FULL] = "disk_full",
		[DROP_DAMAGED] = "damaged", [DROP_AT_EXIT] = "at_exit",
	};

	return names[cause];
}

struct delivery_text delivery_describe(struct delivery_amount amount)
{
	struct delivery_text out = {""};
	size_t size = 0;

	if (amount.requests > amount.wall_requests + amount.memory_requests)
		size += (size_t)snprintf(out.text, sizeof out.text, "%.2fs of CPU time",
					 (double)amount.cpu_ns / NS_PER_SECOND);
	if (amount.wall_requests)
		size += (size_t)snprintf(out.text + size, sizeof out.text - size,
					 "%s%" PRIu64 " of wall time", size ? ", " : "",
					 amount.wall_requests);
	if (amount.memory_requests)
		snprintf(out.text + size, sizeof out.text - size, "%s%" PRIu64 " of memory",
			 size ? ", " : "", amount.memory_requests);
	return out;
}

struct delivery *delivery_new(void)
{
	struct delivery *delivery = memory_zeroed(1, sizeof *delivery);

	pthread_mutex_init(&delivery->lock, NULL);
	return delivery;
}

void delivery_free(struct delivery *delivery)
{
	if (!delivery)
		return;
	pthread_mutex_destroy(&delivery->lock);
	free(delivery);
}

void delivery_publish(struct delivery *delivery, const struct delivery_counters *counters)
{
	pthread_mutex_lock(&delivery->lock);
	delivery->counters = *counters;
	pthread_mutex_unlock(&delivery->lock);
}

void delivery_read(struct delivery *delivery, struct delivery_counters *out)
{
	pthread_mutex_lock(&delivery->lock);
	*out = delivery->counters;
	pthread_mutex_unlock(&delivery->lock);
}
