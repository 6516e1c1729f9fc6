#include "exporter/source/rings/folder_markers.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "shm/session/notice_link.h"
#include "shm/session/process_limit_marker.h"
#include "shm/settings/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define STALE_DRAFT_SECONDS 60

/* A draft is left by a host that was killed while it made its ring. */
static void remove_if_stale_draft(int folder_fd, const char *name)
{
	struct stat file;
	AUTO_CLOSE int fd = strlen(name) == 2 * SEGMENT_ID_BYTES + strlen(SEGMENT_DRAFT_SUFFIX)
				    ? file_open_regular(folder_fd, name, O_NOFOLLOW, &file)
				    : -1;

	if (fd >= 0 && file.st_mtime < time(NULL) - STALE_DRAFT_SECONDS && !reader_host_alive(fd))
		unlinkat(folder_fd, name, 0);
}

static void log_refusal(struct folder_markers *markers, int error)
{
	if (markers->logged_refusals[-error])
		return;
	markers->logged_refusals[-error] = true;
	/* Of the warnings about a full file system, this one matters most, so it is never held
	 * back. The call keeps the others from repeating it. */
	log_level_for_ring_folder(error);
	log_message(LOG_WARNING,
		    "some processes run unprofiled, as they can't make a ring in %s: %s",
		    markers->path, session_refusal_text(error));
}

bool folder_marker_is_news(const char *name)
{
	return session_refusal_in(name) || notice_link_is_named(name);
}

bool folder_markers_take(struct folder_markers *markers, const char *name)
{
	char text[NOTICE_TEXT_BYTES + 1];
	int refusal = session_refusal_in(name);

	if (refusal)
		log_refusal(markers, refusal);
	else if (text_ends_with(name, SEGMENT_DRAFT_SUFFIX))
		remove_if_stale_draft(markers->fd, name);
	else if (!notice_link_is_named(name))
		process_limit_marker_remove_if_old(markers->fd, name);
	else if (notice_link_take(markers->fd, name, text) &&
		 logged_notices_add(markers->notices, text))
		log_message(LOG_WARNING, "%s", text);
	return refusal != 0;
}
