/* Books the start and the end of each ring, in the order of its process's exec chain. */
#include "exporter/source/rings/ring_table.h"
#include "shm/base/clock.h"

#define EXEC_PATIENCE_NS (2 * NS_PER_SECOND)

static bool has_successor(struct ring_folder *folder, const struct host *host)
{
	struct ring *other;

	cds_list_for_each_entry (other, ring_table_bucket(folder, host), process_link)
		if (exec_chain_follows(host->identity, other->host->identity))
			return true;
	return false;
}

/* Whether an ended host's live blocks are gone, or a later ring's to tell. */
static bool heap_has_passed(struct ring_folder *folder, const struct host *host)
{
	struct ring *other;

	if (host->status.state != SEGMENT_STOPPED)
		return host_ending(host, has_successor(folder, host)) == ENDING_EXECUTED;
	cds_list_for_each_entry (other, &folder->rings, link)
		if (other->heap_lineage == segment_lineage(host->identity) &&
		    other->cpu_at_start_ns > host->identity->cpu_at_start_ns)
			return true;
	return false;
}

/* Of the open rings of earlier programs in this process, the one just before `host`. */
static struct ring *find_predecessor(struct ring_folder *folder, const struct host *host)
{
	struct ring *other, *latest = NULL;

	cds_list_for_each_entry (other, ring_table_bucket(folder, host), process_link)
		if (exec_chain_follows(other->host->identity, host->identity) &&
		    other->host->status.state != SEGMENT_EXITED &&
		    (!latest || exec_chain_follows(latest->host->identity, other->host->identity)))
			latest = other;
	return latest;
}

/* Out of sight, an exec looks like a kill, after which the heap would stay in the profile. */
uint64_t ring_awaits_successor_ns(struct ring_folder *folder, const struct ring *ring)
{
	const struct host *host = ring->host;

	return host_records(host, PROFILE_INUSE) && !host->process.pid &&
			       host_ending(host, has_successor(folder, host)) == ENDING_KILLED
		       ? ring->ended_ns + EXEC_PATIENCE_NS
		       : 0;
}

void ring_finish(struct ring_folder *folder, struct ring *ring, struct window *window)
{
	struct host *host = ring->host;
	struct stat file;

	if (host->exit_cpu_ns &&
	    (host->status.state == SEGMENT_EXITED || !has_successor(folder, host)))
		host_claim_exit(host);
	host_settle(host, window, true);
	if (host_records(host, PROFILE_INUSE))
		host_book_last_inuse(host, window, heap_has_passed(folder, host));
	if (folder->commons.tap)
		host_tap_end(host, folder->fd, ring->name,
			     host_ending(host, has_successor(folder, host)));
	if (host->status.state != SEGMENT_EXITED)
		exec_chains_remember(&folder->chains, host->identity, host_covered_ns(host));
	if (ring_table_is_owner(folder, host))
		folder->census.owner_stopped = host->status.state == SEGMENT_STOPPED;

	ring->last_window = window->serial;
	/* Never 0, so that any dead ring shows in the census. */
	ring->disk_bytes = 512 * (fstat(host->fd, &file) == 0 ? (uint64_t)file.st_blocks + 1 : 1);
	folder->census.dead_bytes += ring->disk_bytes;
	folder->census.unclosed_bytes += ring->disk_bytes;
	ring_close(folder, ring, RING_DEAD);
}

/* Books the start of `ring`, after finishing the rings before it in its exec chain. */
void ring_book_start(struct ring_folder *folder, struct ring *ring, struct window *window)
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
			ring_poll(folder, before, window);
			if (before->host && before->host->ended)
				ring_finish(folder, before, window);
			else if (before->host && before->host->identity->pid_namespace)
				covered_ns =
					host_covered_ns(before->host); /* still being unmapped */
		}

		uint64_t remembered_ns = exec_chains_take(&folder->chains, first->host->identity);
		if (!covered_ns)
			covered_ns = remembered_ns;
		ring_coverage_note_start(&folder->coverage, first->host, covered_ns);
		host_book_start(first->host, window, covered_ns);
	}
}

void ring_folder_read_inuse(struct ring_folder *folder, struct window *window)
{
	struct ring *ring;

	cds_list_for_each_entry (ring, &folder->open_rings, open_link) {
		struct host *host = ring->host;

		if (host_records(host, PROFILE_INUSE) && !ring->progress.totals.end_booked &&
		    !(host->ended && heap_has_passed(folder, host)))
			host_read_inuse(host, window);
	}
}
