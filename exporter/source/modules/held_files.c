#include "exporter/source/modules/held_files.h"
#include "exporter/base/file.h"
#include "exporter/base/hash_table.h"
#include "exporter/source/modules/kept_files.h"
#include "shm/base/clock.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Refreshing takes at most one part in this many of a core, for each host. */
#define COST_RATIO 500
#define MAX_PAUSE_NS (10 * NS_PER_SECOND)
/* We refresh at least this often, since swapping one library for another of the same size shows no
 * change. */
#define MAX_AGE_NS (30 * NS_PER_SECOND)
#define MAX_DESCRIPTORS_SEARCHED 4096

struct held_file {
	UT_hash_handle hh;
	struct mapped_file_key key;
	size_t references;
	int fd;
	bool was_sought; /* we have searched its host's descriptors for it */
	char *path;
};

struct refresh {
	struct held_files *held;
	const struct process *process;
};

int held_file_fd(const struct held_file *file)
{
	return file->fd;
}

const char *held_file_path(const struct held_file *file)
{
	return file->path;
}

static int keep_if_mapped(int fd, const struct stat *file, const struct process_mapping *mapping)
{
	/* Only the inode is compared, since overlayfs and btrfs report another device to stat. */
	if (fd >= 0 && file->st_ino == mapping->inode)
		return fd;
	file_close(&fd);
	return -1;
}

static int open_mapping(const struct process *process, const struct process_mapping *mapping)
{
	const char *roots[] = {"", process->root};
	const struct file_user *user = &process->user;
	struct stat file = {0};
	char link[96];
	int fd = -1;

	for (size_t i = 0; i < 2 && fd < 0 && !mapping->deleted; i++)
		fd = keep_if_mapped(file_open_as(user, roots[i], mapping->path, 0, &file), &file,
				    mapping);
	if (fd >= 0)
		return fd;

	snprintf(link, sizeof link, "/proc/%d/exe", (int)process->pid);
	fd = keep_if_mapped(file_open_mapped_as(user, link, &file), &file, mapping);
	if (fd >= 0)
		return fd;

	snprintf(link, sizeof link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, (int)process->pid,
		 mapping->start, mapping->end);
	fd = file_open_mapped_as(user, link, &file);
	/* Some overlays report another inode as well. */
	if (fd < 0 && !mapping->deleted)
		fd = file_open_as(user, "", mapping->path, 0, &file);
	return fd < 0 ? -1 : fd;
}

/* Searches the host's descriptors, since a host that loads from a memfd often keeps it open. We
 * read each link before following it, as it may lead to a file system that hangs. */
static int open_by_descriptor(const struct process *process, const struct process_mapping *mapping)
{
	char link[NAME_MAX + 32], target[PATH_MAX];
	size_t path_bytes = strlen(mapping->path);
	struct stat file;
	int fd = -1;

	snprintf(link, sizeof link, "/proc/%d/fd", (int)process->pid);

	AUTO_CLOSEDIR DIR *folder = opendir(link);
	const struct dirent *entry;
	for (int i = 0;
	     folder && fd < 0 && i < MAX_DESCRIPTORS_SEARCHED && (entry = readdir(folder)); i++) {
		snprintf(link, sizeof link, "/proc/%d/fd/%s", (int)process->pid, entry->d_name);
		if (readlink(link, target, sizeof target) >= (ssize_t)path_bytes &&
		    memcmp(target, mapping->path, path_bytes) == 0)
			fd = keep_if_mapped(file_open_mapped_as(&process->user, link, &file), &file,
					    mapping);
	}
	return fd;
}

/* Tries the ways of opening a deleted file or a memfd that don't need root. */
static int open_nameless(struct held_pool *pool, struct held_file *file,
			 const struct process *process, const struct process_mapping *mapping)
{
	int fd = offered_libraries_find_inode(pool->offered, process->user.uid, mapping->device,
					      mapping->inode);

	if (fd >= 0)
		return file_duplicate(fd);
	if (!file->was_sought)
		fd = open_by_descriptor(process, mapping);
	file->was_sought = true;
	return fd < 0 && pool->keeps_files ? kept_files_take(pool->folder_fd, &file->key) : fd;
}

static void hold_mapping(void *context, const struct process_mapping *mapping)
{
	const struct refresh *refresh = context;
	struct held_files *held = refresh->held;
	struct held_file wanted = {
		.key = {mapping->device, mapping->inode, refresh->process->user.uid},
		.fd = -1,
	};
	struct held_file *file;

	if (held->count == SEGMENT_MAX_MODULES)
		return;
	HASH_FIND(hh, held->pool->files, &wanted.key, sizeof wanted.key, file);
	if (!file) {
		file = memory_copy(&wanted, sizeof wanted);
		file->path = memory_copy_string(mapping->path);
		HASH_ADD(hh, held->pool->files, key, sizeof file->key, file);
	}
	if (file->fd < 0)
		file->fd = open_mapping(refresh->process, mapping);
	if (file->fd < 0 && mapping->deleted)
		file->fd = open_nameless(held->pool, file, refresh->process, mapping);
	file->references++;
	*array_append(held) = (struct held_mapping){mapping->start, mapping->deleted, file};
}

void held_pool_leave_copies(const struct held_pool *pool)
{
	if (!pool->keeps_files)
		return;
	kept_files_clear(pool->folder_fd);
	for (const struct held_file *file = pool->files; file; file = file->hh.next)
		kept_files_add(pool->folder_fd, &file->key, file->fd, file->path);
}

void held_files_fini(struct held_files *held)
{
	for (size_t i = 0; i < held->count; i++) {
		struct held_file *file = held->items[i].file;

		if (--file->references || !held->pool->files)
			continue;
		HASH_DEL(held->pool->files, file);
		file_close(&file->fd);
		free(file->path);
		free(file);
	}
	free(held->items);
	*held = (struct held_files){.pool = held->pool};
}

void held_files_refresh(struct held_files *held, const struct process *process)
{
	uint64_t cpu_before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct held_files fresh = {.pool = held->pool};
	uint64_t library_kib = process_library_kib(process);

	process_list_code(process, hold_mapping, &(struct refresh){&fresh, process});
	/* A process that has just died shows no mappings. Keep the old files then, for its last
	 * samples. */
	if (fresh.count) {
		held_files_fini(held);
		*held = fresh;
	}
	held->library_kib = library_kib;
	held->refreshed_ns = clock_ns(CLOCK_MONOTONIC);
	held->pause_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns) * COST_RATIO;
	held->pause_ns = MIN(held->pause_ns, MAX_PAUSE_NS);
}

bool held_files_poll(struct held_files *held, const struct process *process)
{
	uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - held->refreshed_ns;

	if (age_ns < held->pause_ns)
		return false;
	if (age_ns > MAX_AGE_NS || process_library_kib(process) != held->library_kib)
		held_files_refresh(held, process);
	return true;
}
