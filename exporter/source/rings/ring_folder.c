#include "exporter/source/rings/ring_folder.h"
#include "exporter/base/file.h"
#include "exporter/base/hash_table.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/source/rings/coverage.h"
#include "exporter/source/rings/exec_chain.h"
#include "exporter/source/rings/folder_markers.h"
#include "shm/base/clock.h"
#include "shm/settings/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <urcu/list.h>

#define PROCESS_BUCKETS 1024
#define MAX_SET_ASIDE 4096 /* further bad files are deleted */
/* With many open rings we poll less often than each new host would make us. */
#define CROWDED_RINGS 32
#define POLL_PAUSE_PER_RING_NS 100000
#define MAX_POLL_PAUSE_NS (100 * NS_PER_MS)
/* A crowded folder is listed less often, so that listing takes a small share of our time. */
#define CROWDED_ENTRIES 200
#define SCAN_PAUSE_PER_ENTRY_NS 50000
#define MAX_SCAN_PAUSE_NS NS_PER_SECOND
#define OPENS_BETWEEN_POLLS 256

enum entry_state {
	ENTRY_UNOPENED,
	ENTRY_OPEN,
	ENTRY_DEAD,      /* all its events have been emitted */
	ENTRY_SET_ASIDE, /* unreadable, and left in place for someone to look at */
};

/* One ring's file. */
struct entry {
	UT_hash_handle hh;
	struct cds_list_head link;
	struct cds_list_head open_link;    /* while open */
	struct cds_list_head process_link; /* while open */
	enum entry_state state;
	struct ring_source *source; /* while open */
	struct ring_progress progress;
	uint64_t listed_scan;
	/* The last scan before it was opened, or found to have ended. A scan can miss a file that
	 * is made while it runs, so the rings before and after an exec are sure to show only in the
	 * next.
	 */
	uint64_t changed_scan;
	uint64_t due_ns;
	uint64_t ended_ns;    /* when that was noticed, on CLOCK_MONOTONIC */
	uint64_t last_window; /* once dead */
	uint64_t disk_bytes;
	bool is_remembered; /* in the exec chains, before it is finished */
	/* Copied from its identity, since an earlier ring of its lineage may be finished after it.
	 */
	uint32_t heap_lineage;
	uint64_t cpu_at_start_ns;
	char name[];
};

struct ring_folder {
	int fd;
	const char *path;
	pid_t owner;
	struct ring_shared shared;
	struct ring_folder_status status;
	struct exec_chains chains;
	struct coverage coverage;
	struct folder_markers markers;

	struct entry *by_name;
	struct cds_list_head entries;
	struct cds_list_head open_entries;
	struct cds_list_head by_process[PROCESS_BUCKETS];
	size_t set_aside_count;

	uint64_t scans;
	bool wants_scan;
	uint64_t next_scan_ns;
	uint64_t next_poll_ns;
	uint64_t retry_ns; /* when to scan for rings that could not be opened or finished; or 0 */
	bool logged_unremovable;
};

/* The table of entries. */

static struct entry *find_entry(const struct ring_folder *folder, const char *name)
{
	struct entry *entry;

	HASH_FIND_STR(folder->by_name, name, entry);
	return entry;
}

static const struct ring *ring_of(const struct entry *entry)
{
	return ring_source_ring(entry->source);
}

static struct entry *find_or_add_entry(struct ring_folder *folder, const char *name)
{
	struct entry *entry = find_entry(folder, name);

	if (entry)
		return entry;
	entry = memory_zeroed(1, sizeof *entry + strlen(name) + 1);
	memcpy(entry->name, name, strlen(name) + 1);
	HASH_ADD_KEYPTR(hh, folder->by_name, entry->name, strlen(name), entry);
	cds_list_add_tail(&entry->link, &folder->entries);
	return entry;
}

/* The list that holds the open rings of this ring's process, among others. */
static struct cds_list_head *bucket_of(struct ring_folder *folder, const struct ring *ring)
{
	return &folder->by_process[ring->identity->pid % PROCESS_BUCKETS];
}

static bool is_owners(const struct ring_folder *folder, const struct ring *ring)
{
	/* Not process.pid, which is 0 without /proc. */
	return folder->owner && ring->identity->pid == (uint32_t)folder->owner;
}

static void close_entry(struct ring_folder *folder, struct entry *entry, enum entry_state state)
{
	if (entry->source) {
		coverage_note_close(&folder->coverage, entry->source);
		if (ring_of(entry)->status.counters[COUNTER_FILTER_FORBIDS])
			folder->status.has_explained_gap = true;
		folder->status.running--;
		cds_list_del(&entry->open_link);
		cds_list_del(&entry->process_link);
	}
	folder->set_aside_count += (state == ENTRY_SET_ASIDE) - (entry->state == ENTRY_SET_ASIDE);
	ring_source_close(entry->source);
	entry->source = NULL;
	entry->state = state;
}

static void forget_entry(struct ring_folder *folder, struct entry *entry)
{
	close_entry(folder, entry, ENTRY_UNOPENED);
	if (folder->by_name)
		HASH_DEL(folder->by_name, entry);
	cds_list_del(&entry->link);
	ring_progress_fini(&entry->progress);
	free(entry);
}

static void set_aside(struct ring_folder *folder, struct entry *entry, int error)
{
	log_message(LOG_WARNING, "ignoring %s/%s: %s", folder->path, entry->name,
		    reader_error_text(error));
	if (entry->source)
		ring_source_emit_end(entry->source, ENDING_NONE);
	close_entry(folder, entry, ENTRY_SET_ASIDE);
	folder->status.set_aside++;
	if (folder->set_aside_count > MAX_SET_ASIDE)
		unlinkat(folder->fd, entry->name, 0);
}

/* Opening and polling rings. */

static void poll_entry(struct ring_folder *folder, struct entry *entry)
{
	struct ring_source *source = entry->source;

	if (!source || ring_of(entry)->ended)
		return;

	int result = ring_source_poll(source);
	folder->status.is_filling |= ring_source_is_filling(source);
	if (result < 0) {
		set_aside(folder, entry, result);
		return;
	}
	entry->due_ns = ring_of(entry)->polled_ns + ring_source_poll_interval_ns(source);
	if (ring_of(entry)->ended) {
		entry->ended_ns = clock_ns(CLOCK_MONOTONIC);
		entry->changed_scan = folder->scans;
		folder->wants_scan = true;
	}
}

/* Reading a ring a little early lets many share one wake-up. */
static void poll_due_entries(struct ring_folder *folder)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct entry *entry, *next;

	cds_list_for_each_entry_safe (entry, next, &folder->open_entries, open_link)
		if (entry->due_ns <= now_ns + ring_source_poll_interval_ns(entry->source) / 2)
			poll_entry(folder, entry);
}

static void open_entry(struct ring_folder *folder, struct entry *entry)
{
	int fd = file_open_regular(folder->fd, entry->name, O_NOFOLLOW, &(struct stat){0});
	int result = ring_source_open(fd, &folder->shared, &entry->progress, &entry->source);

	if (result == -ENOENT)
		return;
	if (result == -EMFILE || result == -ENFILE || result == -ENOMEM) {
		log_message(LOG_WARNING, "can't open %s/%s yet: %s", folder->path, entry->name,
			    strerror(-result));
		folder->retry_ns = clock_ns(CLOCK_MONOTONIC) + RING_MAX_POLL_NS;
		return;
	}
	folder->status.seen++;
	if (result < 0) {
		set_aside(folder, entry, result);
		return;
	}

	const struct ring *ring = ring_of(entry);
	log_message(LOG_DEBUG, "reading %s (pid %u) from %s", ring->identity->app,
		    ring->identity->pid, entry->name);
	if (is_owners(folder, ring))
		folder->status.owner_stopped = false;
	folder->status.running++;
	folder->wants_scan = true;
	cds_list_add_tail(&entry->open_link, &folder->open_entries);
	cds_list_add(&entry->process_link, bucket_of(folder, ring));
	entry->state = ENTRY_OPEN;
	entry->changed_scan = folder->scans;
	entry->heap_lineage = ring->identity->heap_lineage;
	entry->cpu_at_start_ns = ring->identity->cpu_at_start_ns;
	if (!entry->progress.totals.has_start)
		ring_emit_state(ring, EVENT_HOST_BEGAN);
	poll_entry(folder, entry);
}

/* The starts and ends of rings, which are accounted for in the order of each process's execs. */

/* When the next ring of its process began, or UINT64_MAX if none has. */
static uint64_t successor_start_ns(struct ring_folder *folder, const struct ring *ring)
{
	uint64_t start_ns = UINT64_MAX;
	struct entry *other;

	cds_list_for_each_entry (other, bucket_of(folder, ring), process_link)
		if (exec_chain_follows(ring->identity, ring_of(other)->identity))
			start_ns =
				MIN(start_ns, ring_of(other)->identity->start_time_ns & INT64_MAX);
	return start_ns;
}

static bool has_successor(struct ring_folder *folder, const struct ring *ring)
{
	return successor_start_ns(folder, ring) != UINT64_MAX;
}

/* Of the open rings of earlier programs in this process, the one just before `ring`. */
static struct entry *find_predecessor(struct ring_folder *folder, const struct ring *ring)
{
	struct entry *other, *latest = NULL;

	cds_list_for_each_entry (other, bucket_of(folder, ring), process_link) {
		const struct ring *earlier = ring_of(other);

		if (exec_chain_follows(earlier->identity, ring->identity) &&
		    earlier->status.state != SEGMENT_EXITED &&
		    (!latest || exec_chain_follows(ring_of(latest)->identity, earlier->identity)))
			latest = other;
	}
	return latest;
}

/* Whether an ended ring's live blocks were lost in an exec, or taken over by a later ring. */
static bool heap_is_gone(struct ring_folder *folder, const struct ring *ring)
{
	struct entry *other;

	if (ring->status.state != SEGMENT_STOPPED)
		return ring_ending(ring, has_successor(folder, ring)) == ENDING_EXECUTED;
	cds_list_for_each_entry (other, &folder->entries, link)
		if (other->heap_lineage == segment_lineage(ring->identity) &&
		    other->cpu_at_start_ns > ring->identity->cpu_at_start_ns)
			return true;
	return false;
}

static void finish_entry(struct ring_folder *folder, struct entry *entry)
{
	struct ring_source *source = entry->source;
	const struct ring *ring = ring_of(entry);
	bool is_followed = has_successor(folder, ring);
	struct stat file;

	if (ring->exit_cpu_ns && (ring->status.state == SEGMENT_EXITED || !is_followed))
		ring_source_account_for_exit(source);
	ring_source_advance_waits(source, successor_start_ns(folder, ring));
	ring_source_reconcile(source, true);
	if (host_records(&ring->host, PROFILE_INUSE))
		ring_source_read_final_heap(source, heap_is_gone(folder, ring));
	ring_source_emit_end(source, ring_ending(ring, is_followed));
	/* If remember_possible_predecessors has made its link, a second one could be guessed too.
	 */
	if (ring->status.state != SEGMENT_EXITED &&
	    !(entry->is_remembered && folder->chains.may_guess))
		exec_chains_remember(&folder->chains, ring->identity,
				     ring_source_covered_ns(source));
	if (is_owners(folder, ring))
		folder->status.owner_stopped = ring->status.state == SEGMENT_STOPPED;

	entry->last_window = folder->status.window_number;
	/* Never 0, so that dead_bytes shows whether there is any dead ring. */
	entry->disk_bytes = 512 * (fstat(ring->fd, &file) == 0 ? (uint64_t)file.st_blocks + 1 : 1);
	folder->status.dead_bytes += entry->disk_bytes;
	folder->status.unclosed_bytes += entry->disk_bytes;
	close_entry(folder, entry, ENTRY_DEAD);
}

/* From another PID namespace we can't tell an exec from SIGKILL, and after a kill the heap would
 * stay in the profile. So with `may_wait`, such a ring gets time for its successor to appear. */
static void finish_when_due(struct ring_folder *folder, struct entry *entry, bool may_wait)
{
	const struct ring *ring = ring_of(entry);
	uint64_t due_ns = entry->ended_ns + EXEC_GRACE_NS;

	if (!may_wait || !host_records(&ring->host, PROFILE_INUSE) || ring->process.pid ||
	    ring_ending(ring, has_successor(folder, ring)) != ENDING_KILLED ||
	    due_ns <= clock_ns(CLOCK_MONOTONIC))
		finish_entry(folder, entry);
	else if (!folder->retry_ns || due_ns < folder->retry_ns)
		folder->retry_ns = due_ns;
}

/* An open ring that may be of an earlier program in this process, and has no start yet. */
static struct entry *find_earlier_without_start(struct ring_folder *folder, const struct ring *ring)
{
	struct entry *other;

	cds_list_for_each_entry (other, bucket_of(folder, ring), process_link)
		if (!other->progress.totals.has_start &&
		    ring_of(other)->status.state != SEGMENT_EXITED &&
		    exec_chain_may_follow(ring_of(other)->identity, ring->identity))
			return other;
	return NULL;
}

/* Remembers the ended rings that only a guess can link with `ring`. They are not finished yet,
 * since they may be another container's, whose own successor is still to be found. */
static void remember_possible_predecessors(struct ring_folder *folder, const struct ring *ring)
{
	struct entry *other, *next;

	cds_list_for_each_entry_safe (other, next, bucket_of(folder, ring), process_link) {
		const struct ring *earlier = ring_of(other);

		if (other->is_remembered ||
		    !exec_chain_may_follow(earlier->identity, ring->identity) ||
		    exec_chains_match(&folder->chains, process_id_of(earlier->identity),
				      process_id_of(ring->identity)))
			continue;
		poll_entry(folder, other);
		if (!other->source || !earlier->ended || earlier->status.state == SEGMENT_EXITED)
			continue;
		exec_chains_remember(&folder->chains, earlier->identity,
				     coverage_reach_ns(other->source));
		other->is_remembered = true;
	}
}

/* How far along the process's CPU clock its earlier programs are accounted for. Finishes the ring
 * of the last one, if it can. */
static uint64_t take_covered_ns(struct ring_folder *folder, const struct ring *ring)
{
	bool is_from_exec = ring->identity->flags & SEGMENT_FROM_EXEC;
	struct entry *before = is_from_exec ? find_predecessor(folder, ring) : NULL;
	uint64_t covered_ns = 0;

	if (before) {
		poll_entry(folder, before);
		/* If it has not ended, the kernel is still unmapping it. Without a PID namespace,
		 * though, a ring that has not ended is more likely another container's. */
		if (before->source && ring_of(before)->ended)
			finish_entry(folder, before);
		else if (before->source && ring_of(before)->identity->pid_namespace)
			covered_ns = ring_source_covered_ns(before->source);
	}
	if (is_from_exec)
		remember_possible_predecessors(folder, ring);

	uint64_t remembered_ns = exec_chains_take(&folder->chains, ring->identity);
	return covered_ns ? covered_ns : remembered_ns;
}

/* Accounts for the rings of the programs before it first, since it starts where they end. */
static void account_for_start(struct ring_folder *folder, struct entry *entry)
{
	while (!entry->progress.totals.has_start) {
		struct entry *first = entry, *earlier;

		while (ring_of(first)->identity->flags & SEGMENT_FROM_EXEC &&
		       (earlier = find_earlier_without_start(folder, ring_of(first))))
			first = earlier;

		uint64_t covered_ns = take_covered_ns(folder, ring_of(first));
		coverage_note_start(&folder->coverage, first->source, covered_ns);
		ring_source_account_for_start(first->source, covered_ns);
	}
}

/* The files that a sidecar's hosts pass to it. */

struct file_delivery {
	struct ring_folder *folder;
	bool may_open;
};

/* A host's files may arrive before we have noticed its ring. */
static struct ring_source *find_sender(const struct file_delivery *delivery, const uint8_t *id)
{
	struct ring_folder *folder = delivery->folder;
	AUTO_FREE char *name =
		memory_format("%s" SEGMENT_SUFFIX, text_hex(id, SEGMENT_ID_BYTES).text);
	struct entry *entry = find_entry(folder, name);
	if (delivery->may_open && (!entry || entry->state == ENTRY_UNOPENED) &&
	    faccessat(folder->fd, name, F_OK, 0) == 0) {
		entry = find_or_add_entry(folder, name);
		open_entry(folder, entry);
	}
	return entry ? entry->source : NULL;
}

static void on_file(void *context, const uint8_t *id, uid_t uid, uint32_t number, int fd)
{
	struct ring_source *source = find_sender(context, id);

	if (source)
		ring_modules_take_file(ring_source_modules(source), uid, number, fd);
	else
		passed_file_discard(fd);
}

static void on_answered(void *context, const uint8_t *id)
{
	struct ring_source *source = find_sender(context, id);

	if (source)
		ring_modules_end_answer(ring_source_modules(source));
}

static void take_files(struct ring_folder *folder, bool may_open)
{
	if (ring_folder_socket(folder))
		sidecar_socket_serve(
			ring_folder_socket(folder),
			&(struct file_receiver){on_file, on_answered,
						&(struct file_delivery){folder, may_open}});
}

/* Listing the folder. */

static void take_listed(struct ring_folder *folder, const char *name)
{
	if (text_ends_with(name, SEGMENT_SUFFIX))
		find_or_add_entry(folder, name)->listed_scan = folder->scans;
	else if (folder_markers_take(&folder->markers, name))
		folder->status.has_explained_gap = true;
}

static void scan(struct ring_folder *folder)
{
	int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	struct entry *entry, *next;
	uint64_t listed_count = 0;
	unsigned opens = 0;

	folder->scans++;
	folder->wants_scan = false;
	folder->retry_ns = 0;
	if (!listing) {
		log_message(LOG_WARNING, "can't list %s: %s", folder->path, strerror(errno));
		folder->retry_ns = clock_ns(CLOCK_MONOTONIC) + RING_MAX_POLL_NS;
		file_close(&fd);
		return;
	}
	for (const struct dirent *listed; (listed = readdir(listing)); listed_count++)
		take_listed(folder, listed->d_name);
	closedir(listing);

	uint64_t pause_ns =
		listed_count < CROWDED_ENTRIES ? 0 : listed_count * SCAN_PAUSE_PER_ENTRY_NS;
	folder->next_scan_ns = clock_ns(CLOCK_MONOTONIC) + MIN(pause_ns, MAX_SCAN_PAUSE_NS);
	cds_list_for_each_entry_safe (entry, next, &folder->entries, link) {
		bool is_listed = entry->listed_scan == folder->scans;

		if (entry->state == ENTRY_UNOPENED && ++opens % OPENS_BETWEEN_POLLS == 0)
			poll_due_entries(folder);
		if (is_listed && entry->state == ENTRY_UNOPENED)
			open_entry(folder, entry);
		else if (!is_listed &&
			 (entry->state == ENTRY_UNOPENED || entry->state == ENTRY_SET_ASIDE))
			forget_entry(folder, entry);
	}
}

static void scan_and_account(struct ring_folder *folder, bool may_wait)
{
	struct entry *entry;

	/* Twice at most, or a stream of new rings would keep us here. */
	for (int round = 0; round < 2 && folder->wants_scan; round++) {
		scan(folder);
		take_files(folder, true); /* a host passes its last files just before it ends */
		cds_list_for_each_entry (entry, &folder->entries, link)
			if (entry->source && entry->changed_scan < folder->scans)
				account_for_start(folder, entry);
		cds_list_for_each_entry (entry, &folder->entries, link)
			if (entry->source && entry->changed_scan < folder->scans &&
			    ring_of(entry)->ended)
				finish_when_due(folder, entry, may_wait);
	}
}

/* The interface. */

struct ring_folder *ring_folder_new(int folder_fd, const char *path, pid_t owner,
				    const struct setting_pairs *default_tags)
{
	struct ring_folder *folder = memory_zeroed(1, sizeof *folder);

	folder->fd = folder_fd;
	folder->path = path;
	folder->owner = owner;
	folder->shared.context =
		(struct ring_context){.folder = path, .default_tags = default_tags};
	module_files_init(&folder->shared.files, folder_fd, path);
	folder->markers =
		(struct folder_markers){folder_fd, path, .notices = &folder->shared.notices};
	folder->status.window_number = 1;
	folder->wants_scan = true;
	CDS_INIT_LIST_HEAD(&folder->entries);
	CDS_INIT_LIST_HEAD(&folder->open_entries);
	for (size_t i = 0; i < PROCESS_BUCKETS; i++)
		CDS_INIT_LIST_HEAD(&folder->by_process[i]);
	return folder;
}

void ring_folder_free(struct ring_folder *folder)
{
	struct entry *entry, *next;

	if (!folder)
		return;
	held_pool_leave_copies(&folder->shared.files.held);
	cds_list_for_each_entry_safe (entry, next, &folder->entries, link)
		forget_entry(folder, entry);
	dump_warnings_finish(&folder->shared.dump_warnings);
	ring_shared_fini(&folder->shared);
	exec_chains_fini(&folder->chains);
	free(folder);
}

void ring_folder_become_sidecar(struct ring_folder *folder)
{
	module_files_become_sidecar(&folder->shared.files, folder->path);
}

void ring_folder_guess_execs(struct ring_folder *folder)
{
	folder->chains.may_guess = true;
}

void ring_folder_restore(struct ring_folder *folder, const struct checkpoint *checkpoint)
{
	struct ring_progress progress;
	const char *name;

	for (size_t offset = 0; checkpoint_next(checkpoint, &offset, &name, &progress);) {
		struct entry *entry = find_or_add_entry(folder, name);

		ring_progress_fini(&entry->progress);
		entry->progress = progress;
	}
}

void ring_folder_save(const struct ring_folder *folder, struct checkpoint *checkpoint)
{
	struct entry *entry;

	cds_list_for_each_entry (entry, &folder->entries, link)
		checkpoint_add(checkpoint, entry->name, &entry->progress);
}

struct sinks *ring_folder_sinks(struct ring_folder *folder)
{
	return &folder->shared.context.sinks;
}

void ring_folder_want_memory_figures(struct ring_folder *folder, bool is_wanted)
{
	folder->shared.context.wants_memory_figures = is_wanted;
}

const struct ring_folder_status *ring_folder_status(const struct ring_folder *folder)
{
	return &folder->status;
}

struct sidecar_socket *ring_folder_socket(const struct ring_folder *folder)
{
	return folder->shared.files.socket;
}

void ring_folder_visit(const struct ring_folder *folder, ring_visitor *visitor, void *context)
{
	struct entry *entry;

	cds_list_for_each_entry (entry, &folder->entries, link)
		if (entry->source)
			visitor(context, entry->source);
}

size_t ring_folder_describe(const struct ring_folder *folder, uint64_t refresh_until_ns,
			    struct host_state *hosts)
{
	struct entry *entry;
	size_t count = 0;

	cds_list_for_each_entry (entry, &folder->entries, link)
		if (entry->source && !ring_of(entry)->ended)
			ring_source_describe(entry->source,
					     clock_ns(CLOCK_MONOTONIC) < refresh_until_ns,
					     &hosts[count++]);
	return count;
}

void ring_folder_note_change(struct ring_folder *folder, const char *name)
{
	struct entry *entry = name ? find_entry(folder, name) : NULL;

	if (!entry) {
		folder->wants_scan |= !name || text_ends_with(name, SEGMENT_SUFFIX) ||
				      folder_marker_is_news(name);
	} else if (entry->source) {
		/* The kernel reports the close just before it drops the lock, so poll again soon.
		 */
		ring_source_hurry(entry->source);
		entry->due_ns = 0;
	}
}

void ring_folder_note_remade(struct ring_folder *folder)
{
	module_files_listen_again(&folder->shared.files, folder->path);
	folder->wants_scan = true;
}

void ring_folder_note_explained_gap(struct ring_folder *folder)
{
	folder->status.has_explained_gap = true;
}

uint64_t ring_folder_poll(struct ring_folder *folder)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct entry *entry;

	take_files(folder, true);
	offered_libraries_poll(folder->shared.files.held.offered);
	if (now_ns < folder->next_poll_ns)
		return folder->next_poll_ns;

	size_t running = folder->status.running;
	uint64_t pause_ns = running < CROWDED_RINGS ? 0 : running * POLL_PAUSE_PER_RING_NS;
	folder->next_poll_ns = now_ns + MIN(pause_ns, MAX_POLL_PAUSE_NS);
	poll_due_entries(folder);
	if (folder->retry_ns && folder->retry_ns <= now_ns)
		folder->wants_scan = true;
	if (folder->next_scan_ns <= now_ns)
		scan_and_account(folder, true);

	uint64_t next_ns = folder->retry_ns ? folder->retry_ns : UINT64_MAX;
	cds_list_for_each_entry (entry, &folder->open_entries, open_link)
		if (!ring_of(entry)->ended)
			next_ns = MIN(next_ns, entry->due_ns);
	if (folder->wants_scan && folder->next_scan_ns < next_ns)
		next_ns = MAX(folder->next_scan_ns, now_ns);
	return next_ns;
}

void ring_folder_poll_all(struct ring_folder *folder)
{
	struct entry *entry;

	cds_list_for_each_entry (entry, &folder->entries, link)
		poll_entry(folder, entry);
}

void ring_folder_take_files(struct ring_folder *folder)
{
	take_files(folder, false);
}

static void reconcile_all(struct ring_folder *folder, bool in_full)
{
	struct entry *entry;

	cds_list_for_each_entry (entry, &folder->entries, link)
		if (entry->source) {
			ring_source_advance_waits(entry->source,
						  successor_start_ns(folder, ring_of(entry)));
			ring_source_reconcile(entry->source, in_full);
		}
}

void ring_folder_catch_up(struct ring_folder *folder, bool in_full)
{
	struct entry *entry;

	ring_folder_poll_all(folder);
	folder->wants_scan = true;
	scan_and_account(folder, false);
	cds_list_for_each_entry (entry, &folder->entries, link)
		if (entry->source && in_full)
			account_for_start(folder, entry);
	reconcile_all(folder, in_full);
	module_catalog_sweep(&folder->shared.files.catalog);
}

void ring_folder_read_heaps(struct ring_folder *folder)
{
	struct entry *entry;

	cds_list_for_each_entry (entry, &folder->open_entries, open_link) {
		const struct ring *ring = ring_of(entry);

		if (host_records(&ring->host, PROFILE_INUSE) &&
		    !(ring->ended && heap_is_gone(folder, ring)))
			ring_source_read_heap(entry->source);
	}
}

void ring_folder_reconcile(struct ring_folder *folder)
{
	ring_folder_poll_all(folder);
	reconcile_all(folder, false);
}

void ring_folder_peek_heaps(struct ring_folder *folder, const struct sink *sink,
			    bool (*wants)(void *sink_context, const struct host *host))
{
	struct entry *entry;

	cds_list_for_each_entry (entry, &folder->entries, link)
		if (entry->source && !ring_of(entry)->ended &&
		    wants(sink->context, &ring_of(entry)->host))
			ring_source_peek_heap(entry->source, sink);
}

void ring_folder_begin_window(struct ring_folder *folder)
{
	struct entry *entry;

	folder->status.window_number++;
	folder->status.unclosed_bytes = 0;
	folder->status.is_filling = false;
	cds_list_for_each_entry (entry, &folder->open_entries, open_link)
		ring_source_begin_window(entry->source);
}

/* The socket is found by the ring's file name, since the id inside could be another host's. */
static void remove_socket_of(const struct ring_folder *folder, const struct entry *entry)
{
	char name[HOST_SOCKET_NAME_BYTES];

	if (strlen(entry->name) != 2 * SEGMENT_ID_BYTES + strlen(SEGMENT_SUFFIX))
		return;
	memcpy(name, entry->name, 2 * SEGMENT_ID_BYTES);
	memcpy(name + 2 * SEGMENT_ID_BYTES, HOST_SOCKET_SUFFIX, sizeof HOST_SOCKET_SUFFIX);
	unlinkat(folder->fd, name, 0);
}

void ring_folder_remove_dead(struct ring_folder *folder, uint64_t window_number)
{
	struct ring_folder_status *status = &folder->status;
	struct entry *entry, *next;

	cds_list_for_each_entry_safe (entry, next, &folder->entries, link) {
		if (entry->state != ENTRY_DEAD || entry->last_window > window_number)
			continue;
		status->dead_bytes -= entry->disk_bytes;
		remove_socket_of(folder, entry);
		if (unlinkat(folder->fd, entry->name, 0) == 0 || errno == ENOENT) {
			forget_entry(folder, entry);
			continue;
		}
		if (!folder->logged_unremovable)
			log_message(LOG_WARNING,
				    "can't remove %s/%s: %s. Dead rings will pile up; if the "
				    "folder is sticky, make the exporter's user its owner",
				    folder->path, entry->name, strerror(errno));
		folder->logged_unremovable = true;
		close_entry(folder, entry, ENTRY_SET_ASIDE);
	}
	status->unclosed_bytes = MIN(status->unclosed_bytes, status->dead_bytes);
}

bool ring_folder_has_chosen_gap(const struct ring_folder *folder)
{
	return folder->coverage.has_chosen_gap;
}

uint64_t ring_folder_covered_ns(const struct ring_folder *folder)
{
	uint64_t total_ns = folder->coverage.closed_ns;
	struct entry *entry;

	if (folder->retry_ns)
		return UINT64_MAX;
	cds_list_for_each_entry (entry, &folder->open_entries, open_link) {
		uint64_t covered_ns = coverage_of_open_ring_ns(entry->source);

		if (covered_ns == UINT64_MAX)
			return UINT64_MAX;
		total_ns += covered_ns;
	}
	return total_ns;
}

struct process_rings ring_folder_rings_of(const struct ring_folder *folder,
					  struct process_id process, uint64_t start_ns)
{
	struct process_rings rings = {.may_have_open_ring = folder->wants_scan};
	struct entry *entry;

	cds_list_for_each_entry (entry, &folder->open_entries, open_link) {
		struct process_id id = process_id_of(ring_of(entry)->identity);

		if (process_id_equals(id, process))
			return (struct process_rings){.has_open_ring = true};
		rings.may_have_open_ring |= process_id_may_equal(id, process);
	}
	rings.reach_ns = coverage_closed_reach_ns(&folder->coverage, process, start_ns);
	return rings;
}

void ring_folder_exclude_time(struct ring_folder *folder, struct process_id process,
			      uint64_t cpu_ns)
{
	exec_chains_remember(&folder->chains,
			     &(struct segment_identity){.start_time_ns = clock_ns(CLOCK_REALTIME),
							.pid = process.pid,
							.pid_namespace = process.pid_namespace},
			     cpu_ns);
}

void ring_folder_renew_exclusion(struct ring_folder *folder, struct process_id process,
				 uint64_t start_ns)
{
	exec_chains_renew(&folder->chains, process, start_ns);
}
