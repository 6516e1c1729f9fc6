/* What a service does when its folder is taken away. It has the rings open, so the processes that
 * run can still be profiled; new ones need the folder back. */
#include "exporter/base/log.h"
#include "exporter/service/service_state.h"

#include <errno.h>

static int restore(struct service *service)
{
	const struct service_config *config = service->config;
	int result = served_folder_restore(config->folder);

	if (result < 0)
		return result;
	log_message(LOG_WARNING,
		    "%s was removed, and has been made again. Running processes are still "
		    "profiled, but not those that started while it was gone",
		    config->folder->path);
	service->lost_folder = false;
	service->look_for_requests = true;
	folder_watch_fini(&service->watch);
	folder_watch_init(&service->watch, config->folder->path, SERVED_FOLDER_LOCK_NAME);
	ring_folder_was_restored(service->drain.rings);
	config->on_folder_restored(config->context);
	return 0;
}

static void check_session(struct service *service, size_t live_rings)
{
	const char *path = service->config->folder->path;
	bool is_ending = service->wanted == REQUEST_FINISH;

	/* The run is over, and the user may be tidying up. */
	if (service->released && live_rings == 0)
		return;

	int result = is_ending ? -ECANCELED : restore(service);
	if (result == 0 || service->lost_folder)
		return;
	service->lost_folder = true;
	if (is_ending)
		log_message(
			LOG_WARNING,
			"%s was removed; processes that started after that are not in the profile",
			path);
	else
		log_message(LOG_WARNING,
			    "%s was removed, and can't be made again: %s. Running processes are "
			    "still profiled, but no new ones",
			    path, served_folder_error_text(result));
}

/* With no rings to keep, a new exporter does better: it gets fresh mounts, and judges the folder's
 * permissions anew. So it does if the folder was moved, rings and all. */
static void check_sidecar(struct service *service, size_t live_rings)
{
	const char *path = service->config->folder->path;

	if (service->lost_folder || service->wanted == REQUEST_FINISH)
		return;

	int result = live_rings && !service->watch.was_moved ? restore(service) : -ECANCELED;
	if (result == 0)
		return;
	if (result != -ECANCELED)
		log_message(LOG_ERROR, "can't serve %s again: %s", path,
			    served_folder_error_text(result));
	log_message(LOG_ERROR, "%s was removed or replaced; ending, as no new host could be seen",
		    path);
	if (live_rings)
		log_message(
			LOG_ERROR,
			"hosts that still run (%zu) are not profiled until they are started again",
			live_rings);
	service->lost_folder = true;
	want(service, REQUEST_FINISH);
}

void service_check_folder(struct service *service)
{
	size_t live_rings = ring_folder_census(service->drain.rings)->live;

	service->look_at_folder = false;
	if (served_folder_is_intact(service->config->folder))
		return;
	ring_folder_explain_gap(service->drain.rings);
	if (service->config->owner)
		check_session(service, live_rings);
	else
		check_sidecar(service, live_rings);
}
