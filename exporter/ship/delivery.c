#include "exporter/ship/delivery.h"
#include "shm/base/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct delivery_counters counters;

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

struct delivery_counters *delivery_lock(void)
{
	pthread_mutex_lock(&lock);
	return &counters;
}

void delivery_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void delivery_snapshot(struct delivery_counters *out)
{
	*out = *delivery_lock();
	delivery_unlock();
}

void delivery_note_error(const char *text)
{
	struct delivery_counters *locked = delivery_lock();

	locked->last_error_ns = clock_ns(CLOCK_REALTIME);
	snprintf(locked->last_error, sizeof locked->last_error, "%s", text);
	delivery_unlock();
}
