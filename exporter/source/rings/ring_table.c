#include "exporter/source/rings/ring_table.h"
#include "exporter/base/log.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <unistd.h>

#define MAX_SET_ASIDE 4096 /* further bad files are deleted */

struct cds_list_head *ring_table_bucket(struct ring_folder *folder, const struct host *host)
{
	return &folder->by_process[(host->identity->pid_namespace + host->identity->pid) %
				   PROCESS_BUCKETS];
}

struct ring *ring_table_find(const struct ring_folder *folder, const char *name)
{
	struct ring *ring;

	HASH_FIND_STR(folder->by_name, name, ring);
	return ring;
}

struct ring *ring_table_add(struct ring_folder *folder, const char *name)
{
	struct ring *ring = ring_table_find(folder, name);

	if (ring)
		return ring;
	ring = memory_zeroed(1, sizeof *ring + strlen(name) + 1);
	memcpy(ring->name, name, strlen(name) + 1);
	HASH_ADD_KEYPTR(hh, folder->by_name, ring->name, strlen(name), ring);
	cds_list_add_tail(&ring->link, &folder->rings);
	return ring;
}

void ring_close(struct ring_folder *folder, struct ring *ring, enum ring_state state)
{
	if (ring->host) {
		ring_coverage_note_close(&folder->coverage, ring->host);
		folder->census.live--;
		cds_list_del(&ring->open_link);
		cds_list_del(&ring->process_link);
	}
	folder->set_aside_count += (state == RING_SET_ASIDE) - (ring->state == RING_SET_ASIDE);
	host_close(ring->host);
	ring->host = NULL;
	ring->state = state;
}

void ring_forget(struct ring_folder *folder, struct ring *ring)
{
	ring_close(folder, ring, RING_UNOPENED);
	if (folder->by_name)
		HASH_DEL(folder->by_name, ring);
	cds_list_del(&ring->link);
	free(ring->progress.cursors);
	free(ring);
}

static void set_aside(struct ring_folder *folder, struct ring *ring, int error)
{
	log_message(LOG_WARNING, "ignoring %s/%s: %s", folder->path, ring->name,
		    reader_error_text(error));
	ring_close(folder, ring, RING_SET_ASIDE);
	folder->census.set_aside++;
	if (folder->set_aside_count > MAX_SET_ASIDE)
		unlinkat(folder->fd, ring->name, 0);
}

void ring_poll(struct ring_folder *folder, struct ring *ring, struct window *window)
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
		ring->ended_ns = clock_ns(CLOCK_MONOTONIC);
		ring->changed_scan = folder->scans;
		folder->wants_scan = true;
	}
}

/* Reading a ring a little early lets many share one wake-up. */
void ring_table_poll_due(struct ring_folder *folder, struct window *window)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct ring *ring, *next;

	cds_list_for_each_entry_safe (ring, next, &folder->open_rings, open_link)
		if (ring->due_ns <= now_ns + ring->host->poll_interval_ns / 2)
			ring_poll(folder, ring, window);
}

bool ring_table_is_owner(const struct ring_folder *folder, const struct host *host)
{
	/* Not process.pid, which is 0 without /proc. */
	return folder->owner && host->identity->pid == (uint32_t)folder->owner;
}

void ring_open(struct ring_folder *folder, struct ring *ring, struct window *window)
{
	int result =
		host_open(folder->fd, ring->name, &folder->commons, &ring->progress, &ring->host);

	if (result == -ENOENT)
		return;
	if (result == -EMFILE || result == -ENFILE || result == -ENOMEM) {
		log_message(LOG_WARNING, "can't open %s/%s yet: %s", folder->path, ring->name,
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
	if (ring_table_is_owner(folder, ring->host))
		folder->census.owner_stopped = false;
	folder->census.live++;
	folder->wants_scan = true;
	cds_list_add_tail(&ring->open_link, &folder->open_rings);
	cds_list_add(&ring->process_link, ring_table_bucket(folder, ring->host));
	ring->state = RING_OPEN;
	ring->changed_scan = folder->scans;
	ring->heap_lineage = ring->host->identity->heap_lineage;
	ring->cpu_at_start_ns = ring->host->identity->cpu_at_start_ns;
	if (ring->heap_lineage && !ring->progress.totals.start_booked)
		window_note_restart(window, &ring->host->source);
	ring_poll(folder, ring, window);
}
