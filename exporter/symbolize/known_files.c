#include "exporter/symbolize/known_files.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/hash_table.h"
#include "shm/base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <urcu/list.h>

enum {
	MAX_KNOWN_FILES = 4096
};

/* Copies of one build may differ in what was stripped from them, and in the debug files that lie
 * beside them. Each has its own answers, so that it doesn't matter which was met first. */
struct file_key {
	struct build_id build_id;
	bool is_open; /* answers made without the file are kept apart */
	bool is_confined;
	uint64_t path_hash, size;
	uint64_t device, inode, changed_ns; /* only when there is no build id that we can trust */
};

struct known_file {
	UT_hash_handle hh;
	struct cds_list_head by_use;
	struct known_files *table;
	struct file_key key;
	unsigned users;
	uint64_t version; /* answers cached under an earlier one are left to age out */
	struct worker_affinity affinity;
	struct build_id missing;
	char *downloads[MODULE_MAX_DOWNLOADS];
	size_t download_count;
	ARRAY(uint64_t) failures; /* a client's id for each time that its depth was reduced */
};

struct known_files {
	pthread_mutex_t lock; /* guards the table, and every field that changes in its entries */
	struct known_file *by_key;
	struct cds_list_head by_use; /* least recently used first */
	uint64_t last_version;
};

struct known_files *known_files_new(void)
{
	struct known_files *files = memory_zeroed(1, sizeof *files);

	pthread_mutex_init(&files->lock, NULL);
	CDS_INIT_LIST_HEAD(&files->by_use);
	return files;
}

static void evict(struct known_files *files, size_t keep)
{
	struct known_file *file, *next;

	cds_list_for_each_entry_safe (file, next, &files->by_use, by_use) {
		if (HASH_COUNT(files->by_key) <= keep)
			break;
		if (file->users)
			continue;
		HASH_DEL(files->by_key, file);
		cds_list_del(&file->by_use);
		for (size_t i = 0; i < file->download_count; i++)
			free(file->downloads[i]);
		free(file->failures.items);
		free(file);
	}
}

void known_files_free(struct known_files *files)
{
	if (!files)
		return;
	evict(files, 0);
	pthread_mutex_destroy(&files->lock);
	free(files);
}

static bool make_key(const struct module *module, int fd, struct file_key *key)
{
	size_t id_bytes = module->entry.build_id_bytes;
	struct stat status;

	memset(key, 0, sizeof *key); /* the padding is hashed too */
	key->build_id.size = id_bytes < MODULE_BUILD_ID_BYTES ? id_bytes : MODULE_BUILD_ID_BYTES;
	memcpy(key->build_id.bytes, module->entry.build_id, key->build_id.size);
	key->is_open = fd >= 0;
	key->is_confined = module->is_confined;
	key->path_hash = XXH3_64bits(module->path, strlen(module->path));
	if (fd < 0)
		return id_bytes > 0;
	if (fstat(fd, &status) < 0)
		return false;
	key->size = status.st_size;
	if (id_bytes && !module->is_confined)
		return true;
	key->device = status.st_dev;
	key->inode = status.st_ino;
	key->changed_ns = timespec_ns(status.st_mtim);
	return true;
}

struct known_file *known_files_acquire(struct known_files *files, const struct module *module,
				       int fd)
{
	struct known_file *file;
	struct file_key key;

	if (!make_key(module, fd, &key))
		return NULL;
	AUTO_LOCK(&files->lock);
	HASH_FIND(hh, files->by_key, &key, sizeof key, file);
	if (file) {
		cds_list_del(&file->by_use);
	} else {
		evict(files, MAX_KNOWN_FILES - 1);
		file = memory_zeroed(1, sizeof *file);
		file->table = files;
		memcpy(&file->key, &key, sizeof key);
		file->version = ++files->last_version;
		HASH_ADD(hh, files->by_key, key, sizeof key, file);
	}
	cds_list_add_tail(&file->by_use, &files->by_use);
	file->users++;
	return file;
}

void known_file_release(struct known_file *file)
{
	struct known_files *files = file->table;

	AUTO_LOCK(&files->lock);
	file->users--;
}

struct worker_affinity known_file_describe(struct known_file *file, uint64_t client,
					   struct lookup_request *request)
{
	AUTO_LOCK(&file->table->lock);

	struct worker_affinity affinity = file->affinity;
	request->version = file->version;
	request->is_confined = file->key.is_confined;
	request->build_id = file->key.build_id;
	request->depth = LOOKUP_EVERYTHING;
	for (size_t i = 0; i < file->failures.count; i++)
		request->depth += file->failures.items[i] == client;
	for (size_t i = 0; i < MODULE_MAX_DOWNLOADS; i++)
		snprintf(request->downloads[i], sizeof request->downloads[i], "%s",
			 i < file->download_count ? file->downloads[i] : "");
	return affinity;
}

void known_file_note_opened(struct known_file *file, const struct lookup_request *request,
			    const struct lookup_status *status, struct worker_affinity opener)
{
	AUTO_LOCK(&file->table->lock);
	if (request->version == file->version && request->depth == LOOKUP_EVERYTHING) {
		file->missing = status->missing;
		file->affinity.pid = opener.pid;
		/* Keep the longest time: a process that already had the file open took none. */
		file->affinity.open_ns = MAX(file->affinity.open_ns, opener.open_ns);
	}
}

uint64_t known_file_fetch_missing(struct known_file *file, struct downloads *downloads,
				  struct download_waiter *waiter)
{
	struct known_files *files = file->table;

	pthread_mutex_lock(&files->lock);
	uint64_t version = file->version;
	struct build_id missing = file->missing;
	/* A server may hold debug files that a confined host is not allowed to see. */
	bool may_fetch = !file->key.is_confined && file->download_count < MODULE_MAX_DOWNLOADS;
	pthread_mutex_unlock(&files->lock);

	char *path = may_fetch ? downloads_fetch(downloads, waiter, &missing) : NULL;

	pthread_mutex_lock(&files->lock);
	/* Another thread may have taken the same download meanwhile. */
	if (path && version == file->version) {
		file->downloads[file->download_count++] = path;
		file->missing = (struct build_id){0};
		file->version = ++files->last_version;
	} else {
		free(path);
	}
	version = file->version;
	pthread_mutex_unlock(&files->lock);
	return version;
}

void known_file_reduce_depth(struct known_file *file, uint64_t client)
{
	AUTO_LOCK(&file->table->lock);
	*array_append(&file->failures) = client;
}
