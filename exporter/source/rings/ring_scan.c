/* Lists the folder, and acts on what has come and gone. */
#include "exporter/base/log.h"
#include "exporter/source/rings/ring_table.h"
#include "shm/base/clock.h"
#include "shm/session/notice_link.h"
#include "shm/session/process_limit_marker.h"
#include "shm/settings/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define STALE_DRAFT_SECONDS 60
/* A crowded folder is listed less often, so that listing takes a small share of our time. */
#define CROWDED_ENTRIES 200
#define SCAN_PAUSE_PER_ENTRY_NS 50000
#define MAX_SCAN_PAUSE_NS NS_PER_SECOND
#define OPENS_BETWEEN_POLLS 256

/* Left by a host that was killed while it made its ring. */
static void remove_if_stale_draft(const struct ring_folder *folder, const char *name)
{
	struct stat file;
	int fd = strlen(name) == 2 * SEGMENT_ID_BYTES + strlen(SEGMENT_DRAFT_SUFFIX)
			 ? file_open_regular(folder->fd, name, O_NOFOLLOW, &file)
			 : -1;

	if (fd < 0)
		return;
	if (file.st_mtime < time(NULL) - STALE_DRAFT_SECONDS && !reader_host_alive(fd))
		unlinkat(folder->fd, name, 0);
	close(fd);
}

static void report_refusal(struct ring_folder *folder, int error)
{
	if (folder->reported_refusals[-error])
		return;
	folder->reported_refusals[-error] = true;
	folder->coverage.has_explained_gap = true;
	log_level_for_ring_folder(error); /* this one matters most, so it is said in any case */
	log_message(LOG_WARNING,
		    "some processes run unprofiled, as they can't make a ring in %s: %s",
		    folder->path, session_refusal_text(error));
}

static void report_notice(struct ring_folder *folder, const char *name)
{
	char text[NOTICE_TEXT_BYTES + 1];

	if (notice_link_take(folder->fd, name, text) &&
	    said_notices_add(&folder->commons.said, text))
		log_message(LOG_WARNING, "%s", text);
}

void ring_scan(struct ring_folder *folder, struct window *window)
{
	int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	struct ring *ring, *next;
	uint64_t entries = 0;
	unsigned opens = 0;

	folder->scans++;
	folder->wants_scan = false;
	folder->retry_ns = 0;
	if (!listing) {
		log_message(LOG_WARNING, "can't list %s: %s", folder->path, strerror(errno));
		folder->retry_ns = clock_ns(CLOCK_MONOTONIC) + HOST_MAX_POLL_NS;
		if (fd >= 0)
			close(fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(listing)); entries++) {
		if (text_ends_with(entry->d_name, SEGMENT_SUFFIX))
			ring_table_add(folder, entry->d_name)->listed_scan = folder->scans;
		else if (text_ends_with(entry->d_name, SEGMENT_DRAFT_SUFFIX))
			remove_if_stale_draft(folder, entry->d_name);
		else if (notice_link_is_named(entry->d_name))
			report_notice(folder, entry->d_name);
		else if (session_refusal_in(entry->d_name))
			report_refusal(folder, session_refusal_in(entry->d_name));
		else
			process_limit_marker_remove_if_old(folder->fd, entry->d_name);
	}
	closedir(listing);

	uint64_t pause_ns = entries < CROWDED_ENTRIES ? 0 : entries * SCAN_PAUSE_PER_ENTRY_NS;
	folder->next_scan_ns = clock_ns(CLOCK_MONOTONIC) +
			       (pause_ns < MAX_SCAN_PAUSE_NS ? pause_ns : MAX_SCAN_PAUSE_NS);

	cds_list_for_each_entry_safe (ring, next, &folder->rings, link) {
		bool listed = ring->listed_scan == folder->scans;

		if (ring->state == RING_UNOPENED && ++opens % OPENS_BETWEEN_POLLS == 0)
			ring_table_poll_due(folder, window);
		if (listed && ring->state == RING_UNOPENED)
			ring_open(folder, ring, window);
		else if (!listed && (ring->state == RING_UNOPENED || ring->state == RING_SET_ASIDE))
			ring_forget(folder, ring);
	}
}
