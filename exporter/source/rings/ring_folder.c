#include "exporter/source/rings/ring_folder.h"
#include "exporter/base/log.h"
#include "exporter/source/rings/ring_table.h"
#include "shm/base/clock.h"
#include "shm/base/folder_group.h"
#include "shm/session/notice_link.h"
#include "shm/session/refusal.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A crowd of open rings is gone through less often than every new host would cause. */
#define CROWDED_RINGS 32
#define POLL_PAUSE_PER_RING_NS 100000
#define MAX_POLL_PAUSE_NS (100 * NS_PER_MS)

struct ring_folder *ring_folder_new(int folder_fd, const char *path, pid_t owner)
{
	struct ring_folder *folder = memory_zeroed(1, sizeof *folder);

	folder->fd = folder_fd;
	folder->path = path;
	folder->commons.folder = path;
	folder->commons.held_pool.offered = offered_libraries_new(path, folder_fd);
	folder->owner = owner;
	folder->wants_scan = true;
	CDS_INIT_LIST_HEAD(&folder->rings);
	CDS_INIT_LIST_HEAD(&folder->open_rings);
	for (size_t i = 0; i < PROCESS_BUCKETS; i++)
		CDS_INIT_LIST_HEAD(&folder->by_process[i]);
	return folder;
}

void ring_folder_was_restored(struct ring_folder *folder)
{
	host_calls_listen(ring_folder_calls(folder));
	offered_libraries_listen(folder->commons.held_pool.offered, folder->path);
	ring_folder_notice(folder, NULL);
}

void ring_folder_explain_gap(struct ring_folder *folder)
{
	folder->coverage.has_explained_gap = true;
}

void ring_folder_become_sidecar(struct ring_folder *folder)
{
	struct stat status;

	folder->commons.sidecar.calls = host_calls_new(folder->path);
	folder->commons.sidecar.folder_is_private =
		fstat(folder->fd, &status) == 0 && folder_is_private(&status, geteuid());
	folder->commons.held_pool.keeps_files = folder->commons.sidecar.folder_is_private;
	folder->commons.held_pool.folder_fd = folder->fd;
	offered_libraries_hold_for_hosts(folder->commons.held_pool.offered);
}

struct host_calls *ring_folder_calls(const struct ring_folder *folder)
{
	return folder->commons.sidecar.calls;
}

void ring_folder_free(struct ring_folder *folder)
{
	struct ring *ring, *next;

	if (!folder)
		return;
	held_pool_leave_copies(&folder->commons.held_pool);
	cds_list_for_each_entry_safe (ring, next, &folder->rings, link)
		ring_forget(folder, ring);
	if (ring_folder_calls(folder))
		unlinkat(folder->fd, EXPORTER_SOCKET_NAME, 0);
	host_calls_free(ring_folder_calls(folder));
	offered_libraries_free(folder->commons.held_pool.offered);
	offer_catalog_fini(&folder->commons.sidecar.catalog);
	module_catalog_fini(&folder->commons.catalog);
	dump_remarks_finish(&folder->commons.dump_remarks);
	said_notices_fini(&folder->commons.said);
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

void ring_folder_visit(const struct ring_folder *folder, ring_visitor *visitor, void *context)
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
		struct ring *ring = ring_table_add(folder, name);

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

static void finish_when_due(struct ring_folder *folder, struct ring *ring, struct window *window,
			    bool may_wait)
{
	uint64_t due_ns = may_wait ? ring_awaits_successor_ns(folder, ring) : 0;

	if (due_ns <= clock_ns(CLOCK_MONOTONIC))
		ring_finish(folder, ring, window);
	else if (!folder->retry_ns || due_ns < folder->retry_ns)
		folder->retry_ns = due_ns;
}

static void scan_and_settle(struct ring_folder *folder, struct window *window, bool may_wait)
{
	struct ring *ring;

	/* Twice at most, or a stream of new rings would keep us here. */
	for (int round = 0; round < 2 && folder->wants_scan; round++) {
		ring_scan(folder, window);
		/* A host's last offer comes before its end. */
		ring_folder_take_calls(folder, window);
		cds_list_for_each_entry (ring, &folder->rings, link)
			if (ring->host && ring->changed_scan < folder->scans)
				ring_book_start(folder, ring, window);
		cds_list_for_each_entry (ring, &folder->rings, link)
			if (ring->host && ring->changed_scan < folder->scans && ring->host->ended)
				finish_when_due(folder, ring, window, may_wait);
	}
}

void ring_folder_notice(struct ring_folder *folder, const char *name)
{
	struct ring *ring = name ? ring_table_find(folder, name) : NULL;

	if (!ring) {
		folder->wants_scan |= !name || text_ends_with(name, SEGMENT_SUFFIX) ||
				      session_refusal_in(name) || notice_link_is_named(name);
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
	offered_libraries_keep_up(folder->commons.held_pool.offered);
	if (now_ns < folder->next_poll_ns)
		return folder->next_poll_ns;

	uint64_t pause_ns = folder->census.live < CROWDED_RINGS
				    ? 0
				    : folder->census.live * POLL_PAUSE_PER_RING_NS;
	folder->next_poll_ns =
		now_ns + (pause_ns < MAX_POLL_PAUSE_NS ? pause_ns : MAX_POLL_PAUSE_NS);
	ring_table_poll_due(folder, window);
	if (folder->retry_ns && folder->retry_ns <= now_ns)
		folder->wants_scan = true;
	if (folder->next_scan_ns <= now_ns)
		scan_and_settle(folder, window, true);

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
		ring_poll(folder, ring, window);
}

const struct host_commons *ring_folder_commons(const struct ring_folder *folder)
{
	return &folder->commons;
}

void ring_folder_complete(struct ring_folder *folder, struct window *window, bool in_full)
{
	struct ring *ring;

	cds_list_for_each_entry (ring, &folder->rings, link)
		ring_poll(folder, ring, window);
	folder->wants_scan = true;
	scan_and_settle(folder, window, false);
	cds_list_for_each_entry (ring, &folder->rings, link)
		if (ring->host && in_full)
			ring_book_start(folder, ring, window);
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
			ring_forget(folder, ring);
			continue;
		}
		if (!folder->reported_unremovable)
			log_message(LOG_WARNING,
				    "can't remove %s/%s: %s. Dead rings will pile up; if the "
				    "folder is sticky, make the exporter's user its owner",
				    folder->path, ring->name, strerror(errno));
		folder->reported_unremovable = true;
		ring_close(folder, ring, RING_SET_ASIDE);
	}
	if (folder->census.unclosed_bytes > folder->census.dead_bytes)
		folder->census.unclosed_bytes = folder->census.dead_bytes;
}
