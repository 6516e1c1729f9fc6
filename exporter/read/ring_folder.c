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
#define PROCESS_BUCKETS 1024
#define MAX_SET_ASIDE 4096 /* further bad files are deleted */
/* A crowded folder is listed less often, so that listing takes a small share of our time. */
#define CROWDED_ENTRIES 200
#define SCAN_PAUSE_PER_ENTRY_NS 50000
#define MAX_SCAN_PAUSE_NS NS_PER_SECOND
/* Likewise for going through the open rings, which every new host would otherwise cause often. */
#define CROWDED_RINGS 32
#define POLL_PAUSE_PER_RING_NS 100000
#define MAX_POLL_PAUSE_NS (100 * NS_PER_MS)
#define OPENS_BETWEEN_POLLS 256

enum ring_state {
	RING_UNOPENED,
	RING_OPEN,
	RING_DEAD,      /* all of it is in windows */
	RING_SET_ASIDE, /* left where it is, for someone to look at */
};

struct ring {
	UT_hash_handle hh;
	struct cds_list_head link;
	struct cds_list_head open_link;    /* while open */
	struct cds_list_head process_link; /* while open */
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
	struct cds_list_head open_rings;
	struct cds_list_head by_process[PROCESS_BUCKETS];
	size_t set_aside_count;
	uint64_t next_scan_ns;
	uint64_t next_poll_ns;
	bool reported_unremovable;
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
	CDS_INIT_LIST_HEAD(&folder->open_rings);
	for (size_t i = 0; i < PROCESS_BUCKETS; i++)
		CDS_INIT_LIST_HEAD(&folder->by_process[i]);
	return folder;
}

void ring_folder_become_sidecar(struct ring_folder *folder)
{
	struct stat status;

	folder->commons.sidecar.calls = host_calls_new(folder->path);
	folder->commons.sidecar.folder_is_private = fstat(folder->fd, &status) == 0 &&
						    status.st_uid == geteuid() &&
						    !(status.st_mode & (S_IWGRP | S_IWOTH));
}

struct host_calls *ring_folder_calls(const struct ring_folder *folder)
{
	return folder->commons.sidecar.calls;
}

static struct cds_list_head *process_bucket(struct ring_folder *folder, const struct host *host)
{
	return &folder->by_process[(host->identity->pid_namespace + host->identity->pid) %
				   PROCESS_BUCKETS];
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
	if (ring->host) {
		folder->census.live--;
		cds_list_del(&ring->open_link);
		cds_list_del(&ring->process_link);
	}
	folder->set_aside_count += (state == RING_SET_ASIDE) - (ring->state == RING_SET_ASIDE);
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
	if (ring_folder_calls(folder))
		unlinkat(folder->fd, EXPORTER_SOCKET_NAME, 0);
	host_calls_free(ring_folder_calls(folder));
	offer_catalog_fini(&folder->commons.sidecar.catalog);
	module_catalog_fini(&folder->commons.catalog);
	exec_chains_fini(&folder->chains);
	free(folder);
}

const struct ring_census *ring_folder_census(const struct ring_folder *folder)
{
	return &folder->census;
}

void ring_folder_set_tap(struct ring_folder *folder, const struct host_tap *tap)
{
	folder->commons.tap = tap;
}

void ring_folder_visit_files(const struct ring_folder *folder, ring_visitor *visitor, void *context)
{
	struct ring *ring;

	cds_list_for_each_entry (ring, &folder->rings, link)
		if (ring->host)
			visitor(context, ring->host, folder->fd, ring->name);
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
	folder->census.set_aside++;
	if (folder->set_aside_count > MAX_SET_ASIDE)
		unlinkat(folder->fd, ring->name, 0);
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

/* Reading a ring a little early lets many share one wake-up. */
static void poll_due_rings(struct ring_folder *folder, struct window *window)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct ring *ring, *next;

	cds_list_for_each_entry_safe (ring, next, &folder->open_rings, open_link)
		if (ring->due_ns <= now_ns + ring->host->poll_interval_ns / 2)
			poll_ring(folder, ring, window);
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
	cds_list_add_tail(&ring->open_link, &folder->open_rings);
	cds_list_add(&ring->process_link, process_bucket(folder, ring->host));
	ring->state = RING_OPEN;
	ring->changed_scan = folder->scans;
	poll_ring(folder, ring, window);
}

struct call_context {
	struct ring_folder *folder;
	struct window *window;
};

/* An offer may overtake the news of its ring. */
static struct host *find_host(const struct call_context *context, const uint8_t *id)
{
	struct ring_folder *folder = context->folder;
	char name[HOST_SOCKET_NAME_BYTES];

	_Static_assert(sizeof SEGMENT_SUFFIX <= sizeof HOST_SOCKET_SUFFIX, "it takes its place");
	host_socket_name(name, id);
	memcpy(name + 2 * SEGMENT_ID_BYTES, SEGMENT_SUFFIX, sizeof SEGMENT_SUFFIX);

	struct ring *ring = find_ring(folder, name);
	if (context->window && (!ring || ring->state == RING_UNOPENED) &&
	    faccessat(folder->fd, name, F_OK, 0) == 0) {
		ring = find_or_add_ring(folder, name);
		open_ring(folder, ring, context->window);
	}
	return ring ? ring->host : NULL;
}

static void on_offered_file(void *context, const uint8_t *id, uid_t uid, uint32_t number, int fd)
{
	struct host *host = find_host(context, id);

	if (host)
		host_offers_take_file(host, uid, number, fd);
	else
		host_calls_discard(fd);
}

static void on_offer_end(void *context, const uint8_t *id, bool was_asked)
{
	struct host *host = was_asked ? find_host(context, id) : NULL;

	if (host)
		host_offers_take_answer(host);
}

void ring_folder_take_calls(struct ring_folder *folder, struct window *window)
{
	struct call_context context = {folder, window};

	if (ring_folder_calls(folder))
		host_calls_take(ring_folder_calls(folder),
				&(struct offer_sink){on_offered_file, on_offer_end, &context});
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
	uint64_t entries = 0;
	unsigned opens = 0;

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
	for (const struct dirent *entry; (entry = readdir(listing)); entries++) {
		if (ends_with(entry->d_name, SEGMENT_SUFFIX))
			find_or_add_ring(folder, entry->d_name)->listed_scan = folder->scans;
		else if (ends_with(entry->d_name, SEGMENT_DRAFT_SUFFIX))
			remove_if_stale_draft(folder, entry->d_name);
		else
			report_refusal(folder, session_refusal_in(entry->d_name));
	}
	closedir(listing);

	uint64_t pause_ns = entries < CROWDED_ENTRIES ? 0 : entries * SCAN_PAUSE_PER_ENTRY_NS;
	folder->next_scan_ns = clock_ns(CLOCK_MONOTONIC) +
			       (pause_ns < MAX_SCAN_PAUSE_NS ? pause_ns : MAX_SCAN_PAUSE_NS);

	cds_list_for_each_entry_safe (ring, next, &folder->rings, link) {
		bool listed = ring->listed_scan == folder->scans;

		if (ring->state == RING_UNOPENED && ++opens % OPENS_BETWEEN_POLLS == 0)
			poll_due_rings(folder, window);
		if (listed && ring->state == RING_UNOPENED)
			open_ring(folder, ring, window);
		else if (!listed && (ring->state == RING_UNOPENED || ring->state == RING_SET_ASIDE))
			forget_ring(folder, ring);
	}
}

static bool has_successor(struct ring_folder *folder, const struct host *host)
{
	struct ring *other;

	cds_list_for_each_entry (other, process_bucket(folder, host), process_link)
		if (exec_chain_follows(host->identity, other->host->identity))
			return true;
	return false;
}

/* Of the open rings of earlier programs in this process, the one just before `host`. */
static struct ring *find_predecessor(struct ring_folder *folder, const struct host *host)
{
	struct ring *other, *latest = NULL;

	cds_list_for_each_entry (other, process_bucket(folder, host), process_link)
		if (exec_chain_follows(other->host->identity, host->identity) &&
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
	if (folder->commons.tap)
		host_tap_end(host, folder->fd, ring->name, has_successor(folder, host));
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
		/* A host's last offer comes before its end. */
		ring_folder_take_calls(folder, window);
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

	ring_folder_take_calls(folder, window);
	if (now_ns < folder->next_poll_ns)
		return folder->next_poll_ns;

	uint64_t pause_ns = folder->census.live < CROWDED_RINGS
				    ? 0
				    : folder->census.live * POLL_PAUSE_PER_RING_NS;
	folder->next_poll_ns =
		now_ns + (pause_ns < MAX_POLL_PAUSE_NS ? pause_ns : MAX_POLL_PAUSE_NS);
	poll_due_rings(folder, window);
	if (folder->retry_ns && folder->retry_ns <= now_ns)
		folder->wants_scan = true;
	if (folder->next_scan_ns <= now_ns)
		scan_and_settle(folder, window);

	uint64_t next_ns = folder->retry_ns ? folder->retry_ns : UINT64_MAX;
	cds_list_for_each_entry (ring, &folder->open_rings, open_link)
		if (!ring->host->ended && ring->due_ns < next_ns)
			next_ns = ring->due_ns;
	if (folder->wants_scan && folder->next_scan_ns < next_ns)
		next_ns = folder->next_scan_ns > now_ns ? folder->next_scan_ns : now_ns;
	return next_ns;
}

void ring_folder_read_all(struct ring_folder *folder, struct window *window)
{
	struct ring *ring;

	cds_list_for_each_entry (ring, &folder->rings, link)
		poll_ring(folder, ring, window);
}

void ring_folder_visit(const struct ring_folder *folder,
		       void (*visit)(void *context, struct host *host), void *context)
{
	struct ring *ring;

	cds_list_for_each_entry (ring, &folder->rings, link)
		if (ring->host)
			visit(context, ring->host);
}

const struct host_commons *ring_folder_commons(const struct ring_folder *folder)
{
	return &folder->commons;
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
	offer_catalog_sweep(&folder->commons.sidecar.catalog);
}

/* By the ring's name: the id inside could be another host's. */
static void remove_socket_of(const struct ring_folder *folder, const struct ring *ring)
{
	char name[HOST_SOCKET_NAME_BYTES];

	if (strlen(ring->name) != 2 * SEGMENT_ID_BYTES + strlen(SEGMENT_SUFFIX))
		return;
	memcpy(name, ring->name, 2 * SEGMENT_ID_BYTES);
	memcpy(name + 2 * SEGMENT_ID_BYTES, HOST_SOCKET_SUFFIX, sizeof HOST_SOCKET_SUFFIX);
	unlinkat(folder->fd, name, 0);
}

void ring_folder_remove_dead(struct ring_folder *folder, uint64_t window_serial)
{
	struct ring *ring, *next;

	cds_list_for_each_entry_safe (ring, next, &folder->rings, link) {
		if (ring->state != RING_DEAD || ring->last_window > window_serial)
			continue;
		folder->census.dead_bytes -= ring->disk_bytes;
		remove_socket_of(folder, ring);
		if (unlinkat(folder->fd, ring->name, 0) == 0 || errno == ENOENT) {
			forget_ring(folder, ring);
			continue;
		}
		if (!folder->reported_unremovable)
			log_message(LOG_WARNING,
				    "cannot remove %s/%s: %s. Dead rings will pile up; if the "
				    "folder is sticky, make the exporter's user its owner",
				    folder->path, ring->name, strerror(errno));
		folder->reported_unremovable = true;
		close_ring(folder, ring, RING_SET_ASIDE);
	}
	if (folder->census.unclosed_bytes > folder->census.dead_bytes)
		folder->census.unclosed_bytes = folder->census.dead_bytes;
}
