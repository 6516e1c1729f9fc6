#include "exporter/replay/pusher.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/ship/shipper.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#define SERVER_MAX_AGE_NS (3600 * NS_PER_SECOND)

struct pusher {
	const struct settings *settings;
	struct shipper *shipper;
	sem_t flushed;
	struct error failure;
	bool warned_of_age;
};

int pusher_new(const struct settings *settings, struct pusher **out, struct error *error)
{
	struct pusher *pusher = memory_zeroed(1, sizeof *pusher);
	int result = shipper_new(settings, NULL, NULL, &pusher->shipper);

	if (result < 0) {
		free(pusher);
		return error_set(error, result, "can't send: %s", strerror(-result));
	}
	pusher->settings = settings;
	sem_init(&pusher->flushed, 0, 0);
	*out = pusher;
	return 0;
}

void pusher_free(struct pusher *pusher)
{
	if (!pusher)
		return;
	shipper_free(pusher->shipper);
	sem_destroy(&pusher->flushed);
	free(pusher);
}

static void on_flushed(void *context, const char *failure)
{
	struct pusher *pusher = context;

	if (failure)
		error_set(&pusher->failure, -EIO, "%s", failure);
	sem_post(&pusher->flushed);
}

static void warn_if_old(struct pusher *pusher, const struct request *request)
{
	if (pusher->warned_of_age ||
	    request->time_ns + SERVER_MAX_AGE_NS >= clock_ns(CLOCK_REALTIME))
		return;
	log_message(LOG_WARNING,
		    "some of these profiles are over an hour old, and Pyroscope refuses such "
		    "profiles unless it is set up otherwise. --shift-to-now moves a "
		    "recording's end to the present, and --last 55m keeps it short enough");
	pusher->warned_of_age = true;
}

/* Requests go one at a time, because the shipper drops some when too many wait. */
void pusher_send(void *context, struct request *request)
{
	struct pusher *pusher = context;
	const struct settings *settings = pusher->settings;
	uint64_t timeout_ns =
		settings->stop_timeout_ns ? settings->stop_timeout_ns : settings->push_timeout_ns;

	if (*pusher->failure.text) {
		free(request);
		return;
	}
	warn_if_old(pusher, request);
	shipper_submit(pusher->shipper, request);
	shipper_flush(pusher->shipper, clock_ns(CLOCK_MONOTONIC) + timeout_ns, on_flushed, pusher);
	while (sem_wait(&pusher->flushed) < 0)
		;
}

int pusher_check(const struct pusher *pusher, struct error *error)
{
	return pusher && *pusher->failure.text ? error_set(error, -EIO, "%s", pusher->failure.text)
					       : 0;
}
