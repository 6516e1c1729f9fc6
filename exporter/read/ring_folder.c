#include "exporter/read/ring_folder.h"
#include "exporter/base/hash_table.h"
#include "exporter/base/log.h"
#include "exporter/read/exec_chain.h"
#include "shm/clock.h"
#include "shm/session_refusal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <urcu/list.h>

#define STALE_DRAFT_SECONDS 60

enum ring_state {
	RING_UNOPENED,
	RING_OPEN,
	RING_DEAD,      /* all of it is in windows */
	RING_SET_ASIDE, /* left where it is, for someone to look at */
};

struct ring {
	UT_hash_handle hh;
	struct cds_list_head link;
	enum ring_state state;
	struct host *host; /* while open */
	struct host_progress progress;
	uint64_t listed_scan;
	/* The last scan before it was opened, or found to have ended. A scan can miss a file made
	 * while it runs, so only after the next are its neighbours in an exec chain sure to show.
	 */
	uint64_t changed_scan;
	uint64_t due_ns;
	uint64_t last_window; /* once dead */
	uint64_t disk_bytes;
	char name[];
};

struct ring_folder {
	int fd;
	const char *path;
	pid_t owner;
	struct ring *by_name;
	struct cds_list_head rings;
	struct host_commons commons;
	struct exec_chains chains;
	struct ring_census census;
	uint64_t scans;
	bool wants_scan;
	bool reported_refusals[SESSION_REFUSAL_LIMIT]; /* by errno */
	uint64_t retry_ns; /* when to scan for rings that we lacked the means to open; or 0 */
};

struct ring_folder *ring_folder_new(int folder_fd, const char *path, pid_t owner)
{
	struct ring_folder *folder = memory_zeroed(1, sizeof *folder);

	folder->fd = folder_fd;
	folder->path = path;
	folder->owner = owner;
	folder->wants_scan = true;
	CDS_INIT_LIST_HEAD(&folder->rings);
	return folder;
}

static struct ring *find_ring(const struct ring_folder *folder, const char *name)
{
	struct ring *ring;

	HASH_FIND_STR(folder->by_name, name, ring);
	return ring;
}

static struct ring *find_or_add_ring(struct ring_folder *folder, const char *name)
{
	struct ring *ring = find_ring(folder, name);

	if (ring)
		return ring;
	ring = memory_zeroed(1, sizeof *ring + strlen(name) + 1);
	memcpy(ring->name, name, strlen(name) + 1);
	HASH_ADD_KEYPTR(hh, folder->by_name, ring->name, strlen(name), ring);
	cds_list_add_tail(&ring->link, &folder->rings);
	return ring;
}

static void close_ring(struct ring_folder *folder, struct ring *ring, enum ring_state state)
{
	if (ring->host)
		folder->census.live--;
	host_close(ring->host);
	ring->host = NULL;
	ring->state = state;
}

static void forget_ring(struct ring_folder *folder, struct ring *ring)
{
	close_ring(folder, ring, RING_UNOPENED);
	if (folder->by_name)
		HASH_DEL(folder->by_name, ring);
	cds_list_del(&ring->link);
	free(ring->progress.cursors);
	free(ring);
}

void ring_folder_free(struct ring_folder *folder)
{
	struct ring *ring, *next;

	if (!folder)
		return;
	cds_list_for_each_entry_safe (ring, next, &folder->rings, link)
		forget_ring(folder, ring);
	module_catalog_fini(&folder->commons.catalog);
	exec_chains_fini(&folder->chains);
	free(folder);
}

const struct ring_census *ring_folder_census(const struct ring_folder *folder)
{
	return &folder->census;
}

void ring_folder_restore(struct ring_folder *folder, const struct checkpoint *checkpoint)
{
	struct host_progress progress;
	const char *name;

	for (size_t offset = 0; checkpoint_next(checkpoint, &offset, &name, &progress);) {
		struct ring *ring = find_or_add_ring(folder, name);

		free(ring->progress.cursors);
		ring->progress = progress;
	}
}

void ring_folder_save(const struct ring_folder *folder, struct checkpoint *checkpoint)
{
	struct ring *ring;

	cds_list_for_each_entry (ring, &folder->rings, link)
		checkpoint_add(checkpoint, ring->name, &ring->progress);
}

static void set_aside(struct ring_folder *folder, struct ring *ring, int error)
{
	log_message(LOG_WARNING, "ignoring %s/%s: %s", folder->path, ring->name,
		    reader_error_text(error));
	close_ring(folder, ring, RING_SET_ASIDE);
}

static void poll_ring(struct ring_folder *folder, struct ring *ring, struct window *window)
{
	if (!ring->host || ring->host->ended)
		return;

	int result = host_poll(ring->host, window);
	if (result < 0) {
		set_aside(folder, ring, result);
		return;
	}
	ring->due_ns = ring->host->polled_ns + ring->host->poll_interval_ns;
	if (ring->host->ended) {
		ring->changed_scan = folder->scans;
		folder->wants_scan = true;
	}
}

static bool is_owner(const struct ring_folder *folder, const struct host *host)
{
	/* Not process.pid, which is 0 without /proc. */
	return folder->owner && host->identity->pid == (uint32_t)folder->owner;
}

static void open_ring(struct ring_folder *folder, struct ring *ring, struct window *window)
{
	int result =
		host_open(folder->fd, ring->name, &folder->commons, &ring->progress, &ring->host);

	if (result == -ENOENT)
		return;
	if (result == -EMFILE || result == -ENFILE || result == -ENOMEM) {
		log_message(LOG_WARNING, "cannot open %s/%s yet: %s", folder->path, ring->name,
			    strerror(-result));
		folder->retry_ns = clock_ns(CLOCK_MONOTONIC) + HOST_MAX_POLL_NS;
		return;
	}
	folder->census.seen++;
	if (result < 0) {
		set_aside(folder, ring, result);
		return;
	}
	log_message(LOG_DEBUG, "reading %s (pid %u) from %s", ring->host->identity->app,
		    ring->host->identity->pid, ring->name);
	if (is_owner(folder, ring->host))
		folder->census.owner_stopped = false;
	folder->census.live++;
	folder->wants_scan = true;
	ring->state = RING_OPEN;
	ring->changed_scan = folder->scans;
	poll_ring(folder, ring, window);
}

static bool ends_with(const char *name, const char *suffix)
{
	size_t size = strlen(name);

	return size > strlen(suffix) && strcmp(name + size - strlen(suffix), suffix) == 0;
}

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
	if (!error || folder->reported_refusals[-error])
		return;
	folder->reported_refusals[-error] = true;
	log_message(LOG_WARNING,
		    "some processes run unprofiled, as they can't make a ring in %s: %s",
		    folder->path, session_refusal_text(error));
}

static void scan(struct ring_folder *folder, struct window *window)
{
	int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	struct ring *ring, *next;

	folder->scans++;
	folder->wants_scan = false;
	folder->retry_ns = 0;
	if (!listing) {
		log_message(LOG_WARNING, "cannot list %s: %s", folder->path, strerror(errno));
		folder->retry_ns = clock_ns(CLOCK_MONOTONIC) + HOST_MAX_POLL_NS;
		if (fd >= 0)
			close(fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (ends_with(entry->d_name, SEGMENT_SUFFIX))
			find_or_add_ring(folder, entry->d_name)->listed_scan = folder->scans;
		else if (ends_with(entry->d_name, SEGMENT_DRAFT_SUFFIX))
			remove_if_stale_draft(folder, entry->d_name);
		else
			report_refusal(folder, session_refusal_in(entry->d_name));
	}
	closedir(listing);

	cds_list_for_each_entry_safe (ring, next, &folder->rings, link) {
		bool listed = ring->listed_scan == folder->scans;

		if (listed && ring->state == RING_UNOPENED)
			open_ring(folder, ring, window);
		else if (!listed && (ring->state == RING_UNOPENED || ring->state == RING_SET_ASIDE))
			forget_ring(folder, ring);
	}
}

static bool has_successor(const struct ring_folder *folder, const struct host *host)
{
	struct ring *other;

	cds_list_for_each_entry (other, &folder->rings, link)
		if (other->host && exec_chain_follows(host->identity, other->host->identity))
			return true;
	return false;
}

/* Of the open rings of earlier programs in this process, the one just before `host`. */
static struct ring *find_predecessor(const struct ring_folder *folder, const struct host *host)
{
	struct ring *other, *latest = NULL;

	cds_list_for_each_entry (other, &folder->rings, link)
		if (other->host && exec_chain_follows(other->host->identity, host->identity) &&
		    other->host->status.state != SEGMENT_EXITED &&
		    (!latest || exec_chain_follows(latest->host->identity, other->host->identity)))
			latest = other;
	return latest;
}

static void finish_ring(struct ring_folder *folder, struct ring *ring, struct window *window)
{
	struct host *host = ring->host;
	struct stat file;

	if (host->exit_cpu_ns &&
	    (host->status.state == SEGMENT_EXITED || !has_successor(folder, host)))
		host_claim_exit(host);
	host_settle(host, window, true);
	if (host->status.state != SEGMENT_EXITED)
		exec_chains_remember(&folder->chains, host->identity, host_covered_ns(host));
	if (is_owner(folder, host))
		folder->census.owner_stopped = host->status.state == SEGMENT_STOPPED;

	ring->last_window = window->serial;
	/* Never 0, so that any dead ring shows in the census. */
	ring->disk_bytes = 512 * (fstat(host->fd, &file) == 0 ? (uint64_t)file.st_blocks + 1 : 1);
	folder->census.dead_bytes += ring->disk_bytes;
	folder->census.unclosed_bytes += ring->disk_bytes;
	close_ring(folder, ring, RING_DEAD);
}

/* Books the start of `ring`, after finishing the rings before it in its exec chain. */
static void book_start(struct ring_folder *folder, struct ring *ring, struct window *window)
{
	while (!ring->progress.totals.start_booked) {
		struct ring *first = ring;
		struct ring *before = NULL;
		uint64_t covered_ns = 0;

		while (first->host->identity->flags & SEGMENT_FROM_EXEC &&
		       (before = find_predecessor(folder, first->host)) &&
		       !before->progress.totals.start_booked) {
			first = before;
			before = NULL;
		}
		if (before) {
			poll_ring(folder, before, window);
			if (before->host && before->host->ended)
				finish_ring(folder, before, window);
			else if (before->host && before->host->identity->pid_namespace)
				covered_ns =
					host_covered_ns(before->host); /* still being unmapped */
		}

		uint64_t remembered_ns = exec_chains_take(&folder->chains, first->host->identity);
		host_book_start(first->host, window, covered_ns ? covered_ns : remembered_ns);
	}
}

static void scan_and_settle(struct ring_folder *folder, struct window *window)
{
	struct ring *ring;

	/* Twice at most, or a stream of new rings would keep us here. */
	for (int round = 0; round < 2 && folder->wants_scan; round++) {
		scan(folder, window);
		cds_list_for_each_entry (ring, &folder->rings, link)
			if (ring->host && ring->changed_scan < folder->scans)
				book_start(folder, ring, window);
		cds_list_for_each_entry (ring, &folder->rings, link)
			if (ring->host && ring->changed_scan < folder->scans && ring->host->ended)
				finish_ring(folder, ring, window);
	}
}

void ring_folder_notice(struct ring_folder *folder, const char *name)
{
	struct ring *ring = name ? find_ring(folder, name) : NULL;

	if (!ring) {
		folder->wants_scan |=
			!name || ends_with(name, SEGMENT_SUFFIX) || session_refusal_in(name);
	} else if (ring->host) {
		/* The kernel tells of the close just before it drops the lock. */
		ring->host->poll_interval_ns = HOST_MIN_POLL_NS;
		ring->due_ns = 0;
	}
}

uint64_t ring_folder_poll(struct ring_folder *folder, struct window *window)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct ring *ring;

	/* Reading a ring a little early lets many share one wake-up. */
	cds_list_for_each_entry (ring, &folder->rings, link)
		if (ring->host && ring->due_ns <= now_ns + ring->host->poll_interval_ns / 2)
			poll_ring(folder, ring, window);
	if (folder->retry_ns && folder->retry_ns <= now_ns)
		folder->wants_scan = true;
	scan_and_settle(folder, window);

	uint64_t next_ns = folder->retry_ns ? folder->retry_ns : UINT64_MAX;
	cds_list_for_each_entry (ring, &folder->rings, link)
		if (ring->host && ring->due_ns < next_ns)
			next_ns = ring->due_ns;
	return folder->wants_scan ? now_ns : next_ns;
}

void ring_folder_complete(struct ring_folder *folder, struct window *window, bool in_full)
{
	struct ring *ring;

	cds_list_for_each_entry (ring, &folder->rings, link)
		poll_ring(folder, ring, window);
	folder->wants_scan = true;
	scan_and_settle(folder, window);
	cds_list_for_each_entry (ring, &folder->rings, link)
		if (ring->host && in_full)
			book_start(folder, ring, window);
	cds_list_for_each_entry (ring, &folder->rings, link)
		if (ring->host)
			host_settle(ring->host, window, in_full);
	folder->census.unclosed_bytes = 0;
	module_catalog_sweep(&folder->commons.catalog);
}

void ring_folder_remove_dead(struct ring_folder *folder, uint64_t window_serial)
{
	struct ring *ring, *next;

	cds_list_for_each_entry_safe (ring, next, &folder->rings, link) {
		if (ring->state != RING_DEAD || ring->last_window > window_serial)
			continue;
		folder->census.dead_bytes -= ring->disk_bytes;
		if (unlinkat(folder->fd, ring->name, 0) == 0 || errno == ENOENT) {
			forget_ring(folder, ring);
			continue;
		}
		log_message(LOG_WARNING, "cannot remove %s/%s: %s", folder->path, ring->name,
			    strerror(errno));
		ring->state = RING_SET_ASIDE;
	}
	if (folder->census.unclosed_bytes > folder->census.dead_bytes)
		folder->census.unclosed_bytes = folder->census.dead_bytes;
}
