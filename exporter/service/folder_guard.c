#include "exporter/service/folder_guard.h"

#include "exporter/base/log.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <string.h>

struct folder_guard {
	const struct service_config *config;
	struct ring_folder *rings;
	struct flushes *flushes;
	struct folder_watch watch;
	bool may_be_gone;
	bool is_lost; /* it is gone, and was not made again */
};

struct folder_guard *folder_guard_new(const struct service_config *config,
				      struct ring_folder *rings, struct flushes *flushes)
{
	struct folder_guard *guard = MEMORY_NEW(folder_guard, config, rings, .flushes = flushes);

	folder_watch_init(&guard->watch, config->folder->path, SERVED_FOLDER_LOCK_NAME);
	return guard;
}

void folder_guard_free(struct folder_guard *guard)
{
	folder_watch_fini(&guard->watch);
	free(guard);
}

const struct folder_watch *folder_guard_watch(const struct folder_guard *guard)
{
	return &guard->watch;
}

bool folder_guard_is_lost(const struct folder_guard *guard)
{
	return guard->is_lost;
}

static int restore(struct folder_guard *guard)
{
	const struct service_config *config = guard->config;
	int result = served_folder_restore(config->folder);

	if (result < 0)
		return result;
	log_message(LOG_WARNING,
		    "%s was removed, and has been made again. Running processes are still "
		    "profiled, but not those that started while it was gone",
		    config->folder->path);
	folder_watch_fini(&guard->watch);
	folder_watch_init(&guard->watch, config->folder->path, SERVED_FOLDER_LOCK_NAME);
	guard->is_lost = false;
	flushes_note_folder_change(guard->flushes);
	ring_folder_note_remade(guard->rings);
	config->on_folder_restored(config->context);
	return 0;
}

static void recover_session(struct folder_guard *guard, size_t running)
{
	const char *path = guard->config->folder->path;
	bool is_ending = flushes_status(guard->flushes)->wanted == REQUEST_FINISH;

	/* The run is over, and the user may be tidying up. */
	if (flushes_status(guard->flushes)->released && running == 0)
		return;

	int result = is_ending ? -ECANCELED : restore(guard);
	if (result == 0 || guard->is_lost)
		return;
	guard->is_lost = true;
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

/* A sidecar ends if it has no rings to keep, or if the folder was moved with them. A new one then
 * does better, since it gets fresh mounts and checks the folder's permissions again. */
static void recover_sidecar(struct folder_guard *guard, size_t running)
{
	const char *path = guard->config->folder->path;

	if (guard->is_lost || flushes_status(guard->flushes)->wanted == REQUEST_FINISH)
		return;

	int result = running && !guard->watch.was_moved ? restore(guard) : -ECANCELED;
	if (result == 0)
		return;
	if (result != -ECANCELED)
		log_message(LOG_ERROR, "can't serve %s again: %s", path,
			    served_folder_error_text(result));
	log_message(LOG_ERROR, "%s was removed or replaced; ending, as no new host could be seen",
		    path);
	if (running)
		log_message(
			LOG_ERROR,
			"hosts that still run (%zu) are not profiled until they are started again",
			running);
	guard->is_lost = true;
	flushes_want(guard->flushes, REQUEST_FINISH);
}

static void on_change(void *context, const char *name)
{
	struct folder_guard *guard = context;

	guard->may_be_gone |= !name;
	ring_folder_note_change(guard->rings, name);
	/* Rings, drafts and our own files have a dot in their names, and requests have none. */
	if (!name || !strchr(name, '.'))
		flushes_note_folder_change(guard->flushes);
}

void folder_guard_poll(struct folder_guard *guard, bool is_readable, bool is_stopping)
{
	if (is_readable || clock_ns(CLOCK_MONOTONIC) >= guard->watch.due_ns)
		folder_watch_read(&guard->watch, on_change, guard);
	if (!guard->may_be_gone && !is_stopping)
		return;
	guard->may_be_gone = false;
	if (served_folder_is_intact(guard->config->folder))
		return;

	size_t running = ring_folder_status(guard->rings)->running;
	ring_folder_note_explained_gap(guard->rings);
	if (guard->config->owner)
		recover_session(guard, running);
	else
		recover_sidecar(guard, running);
}
