#include "exporter/ship/store.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/ship/run_journal.h"
#include "exporter/ship/trace_journal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#define OWN_FOLDER "spool"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define JOURNAL_MAX_BYTES (UINT64_C(64) << 20)
/* A spool beside the rings is limited to a quarter of their file system, and each journal to an
 * eighth, so that new hosts still find room. */
#define SPOOL_SHARE_DIVISOR 4
#define JOURNAL_SHARE_DIVISOR 8

struct store {
	const struct settings *settings;
	int folder_fd;
	char own_path[PATH_MAX + sizeof OWN_FOLDER];
	int own_fd; /* our private folder beside the rings: -1 until needed, or if unusable */
	bool own_tried;
	struct spool *spool;
	struct run_journal *journal;
	struct trace_journal *trace_journal;
	bool checkpoint_failing;
};

static int own_folder(struct store *store)
{
	if (store->own_tried)
		return store->own_fd;
	store->own_tried = true;

	int fd = file_open_private_folder(store->folder_fd, OWN_FOLDER);
	if (fd < 0)
		log_message(
			LOG_WARNING,
			"can't use %s: %s. What would wait there is kept in memory, and is lost "
			"if the exporter is killed",
			store->own_path,
			fd == -EPERM ? "it belongs to another user" : strerror(-fd));
	store->own_fd = MAX(fd, -1);
	return store->own_fd;
}

static uint64_t within_share(const struct store *store, uint64_t bytes, unsigned divisor)
{
	struct statvfs space;

	if (fstatvfs(store->folder_fd, &space) < 0 || space.f_blocks == 0)
		return bytes;
	return MIN(bytes, space.f_blocks * space.f_frsize / divisor);
}

/* Marks the checkpoints in the spool as this folder's, and as having our layout. It is the same
 * from any mount namespace. */
static uint64_t folder_id(const struct store *store)
{
	static const char magic[9] = CHECKPOINT_MAGIC_INITIALIZER;
	struct stat status = {0};

	fstat(store->folder_fd, &status);
	return XXH64((uint64_t[]){status.st_dev, status.st_ino}, 2 * sizeof(uint64_t),
		     XXH64(magic, sizeof magic, 0));
}

static int make_folders(const char *path)
{
	AUTO_FREE char *partial = memory_copy_string(path);

	for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(partial, 0700);
		*slash = '/';
	}
	return mkdir(path, 0700) < 0 && errno != EEXIST ? -errno : 0;
}

static int open_named_spool(struct store *store)
{
	const char *path = store->settings->spool;
	int result = make_folders(path);

	if (result < 0)
		return result;

	int fd = open(path, FOLDER_FLAGS);
	result = fd < 0 ? -errno
			: spool_open(fd, path, store->settings, folder_id(store), &store->spool);
	if (result == 0)
		store->spool->outlives_exporter = true;
	return result;
}

static const char *spool_error_text(int error)
{
	return error == -EWOULDBLOCK ? "another exporter uses it" : strerror(-error);
}

static void open_own_spool(struct store *store, bool is_session)
{
	if (own_folder(store) < 0)
		return;

	int fd = openat(store->own_fd, ".", FOLDER_FLAGS);
	int result = fd < 0 ? -errno
			    : spool_open(fd, store->own_path, store->settings, folder_id(store),
					 &store->spool);
	if (result < 0) {
		log_message(LOG_WARNING, "can't use the spool %s: %s. Profiles wait in memory",
			    store->own_path, spool_error_text(result));
		return;
	}
	store->spool->outlives_exporter = !is_session;
	store->spool->max_bytes = within_share(store, store->spool->max_bytes, SPOOL_SHARE_DIVISOR);
}

static int open_spool(struct store *store, bool is_session)
{
	const char *path = store->settings->spool;
	/* A session that has had to do without the named spool has its windows in its own. */
	bool fell_back = is_session && spool_was_used(store->folder_fd, OWN_FOLDER);

	if (path && !fell_back) {
		int result = open_named_spool(store);

		if (result == 0)
			return 0;
		/* A session's program is running by now, and had better be profiled. */
		log_message(is_session ? LOG_WARNING : LOG_ERROR, "can't use the spool %s: %s%s",
			    path, spool_error_text(result),
			    is_session ? ". This run's profiles can wait only until it ends" : "");
		if (!is_session)
			return result;
	}
	open_own_spool(store, is_session);
	return 0;
}

static void save_checkpoint(struct store *store, const struct checkpoint *checkpoint)
{
	int result = checkpoint_save(checkpoint, store->folder_fd);

	if (result < 0 && !store->checkpoint_failing)
		log_message(log_level_for_ring_folder(result),
			    "can't save a checkpoint beside the rings: %s. If the exporter is "
			    "started again, it will skip what they hold by then",
			    strerror(-result));
	store->checkpoint_failing = result < 0;
}

/* An exporter that was killed in the middle of a commit may have left its checkpoint only at the
 * end of the window's file. This copies it beside the rings, unless one as new is there. */
static void finish_last_commit(struct store *store)
{
	struct spool *spool = store->spool;
	const struct buffer *found = &spool->found_checkpoint;
	struct checkpoint committed, copy;

	if (found->size < sizeof committed.summary)
		return;
	committed = (struct checkpoint){.rings = {found->bytes + sizeof committed.summary,
						  found->size - sizeof committed.summary}};
	memcpy(&committed.summary, found->bytes, sizeof committed.summary);
	checkpoint_load(&copy, store->folder_fd);
	if (copy.summary.window_end_ns < committed.summary.window_end_ns)
		save_checkpoint(store, &committed);
	checkpoint_fini(&copy);
	spool_cut_checkpoint(spool, spool->found_checkpoint_number, spool->found_checkpoint_off);
}

int store_open(const struct settings *settings, int folder_fd, const char *folder, bool is_session,
	       struct store **out)
{
	struct store *store =
		MEMORY_NEW(store, .settings = settings, .folder_fd = folder_fd, .own_fd = -1);

	snprintf(store->own_path, sizeof store->own_path, "%s/" OWN_FOLDER, folder);

	int result = settings->server ? open_spool(store, is_session) : 0;
	if (result < 0) {
		store_close(store, false);
		return result;
	}
	if (store->spool)
		finish_last_commit(store);
	*out = store;
	return 0;
}

void store_close(struct store *store, bool run_is_over)
{
	if (!store)
		return;
	run_journal_close(store->journal);
	trace_journal_close(store->trace_journal);
	spool_close(store->spool);
	if (store->own_fd >= 0 && run_is_over) {
		run_journal_remove(store->own_fd);
		trace_journal_remove(store->own_fd);
	}
	file_close(&store->own_fd);
	free(store);
}

struct spool *store_spool(const struct store *store)
{
	return store->spool;
}

struct checkpoint_summary store_keep_run(struct store *store, struct naming_target *run,
					 const struct checkpoint_summary *committed)
{
	struct checkpoint_summary restored = {0};

	if (own_folder(store) < 0)
		return restored;

	uint64_t max_bytes = within_share(store, JOURNAL_MAX_BYTES, JOURNAL_SHARE_DIVISOR);
	store->journal = run_journal_open(store->own_fd, max_bytes, run, committed, &restored);
	if (run->profile->trace)
		store->trace_journal = trace_journal_open(
			store->own_fd, max_bytes, run->profile,
			checkpoint_summary_has_weight(committed) ? committed->window_end_ns : 0);
	else
		trace_journal_remove(store->own_fd);
	return restored;
}

/* After the folder of rings was removed and made again. The shipper's thread is using the spool's
 * descriptor, so that keeps its number. */
static void restore_own_folder(struct store *store)
{
	struct stat status;

	if (store->own_fd < 0 || fstat(store->own_fd, &status) < 0 || status.st_nlink > 0)
		return;

	int fd = file_open_private_folder(store->folder_fd, OWN_FOLDER);
	if (fd < 0)
		return;
	dup3(fd, store->own_fd, O_CLOEXEC);
	if (store->spool && strcmp(store->spool->path, store->own_path) == 0)
		dup3(fd, store->spool->fd, O_CLOEXEC);
	close(fd);
	if (store->journal)
		run_journal_note_removal(store->journal);
}

void store_commit(struct store *store, const struct checkpoint *checkpoint, bool has_samples,
		  struct batch *batch)
{
	if (store->journal && has_samples)
		run_journal_append(store->journal, &checkpoint->summary);
	if (store->trace_journal)
		trace_journal_append(store->trace_journal, checkpoint->summary.window_end_ns);
	restore_own_folder(store);
	if (batch)
		batch->expires = true;
	if (batch && store->spool) {
		AUTO(buffer) bytes = {0};

		checkpoint_encode(checkpoint, &bytes);
		spool_commit(store->spool, batch, &bytes);
	}
	/* The window's file is deleted once it is delivered, so the checkpoint in it needs a
	 * lasting copy first. */
	save_checkpoint(store, checkpoint);
	if (batch && batch->file_number)
		spool_cut_checkpoint(store->spool, batch->file_number, batch->file_bytes);
	if (store->journal)
		run_journal_compact(store->journal, &checkpoint->summary);
	if (store->trace_journal)
		trace_journal_compact(store->trace_journal, checkpoint->summary.window_end_ns);
}
