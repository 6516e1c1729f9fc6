#include "exporter/source/modules/offer_catalog.h"
#include "exporter/base/hash_table.h"
#include "exporter/base/log.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

struct build_key {
	uint64_t uid;
	uint64_t build_id_bytes;
	uint8_t build_id[MODULE_BUILD_ID_BYTES];
};

struct file_key {
	struct build_key build;
	uint64_t device_major, device_minor, inode, size, changed_seconds, changed_ns;
	uint64_t path_hash; /* the path shows in profiles */
	uint64_t stand_in_serial;
};

struct offer_entry {
	UT_hash_handle hh;
	bool borrows; /* its host offered no file */
	struct file_key key;
	struct module *module;
};

static struct build_key build_key_of(const struct module_entry *entry, uid_t uid)
{
	struct build_key key = {.uid = uid, .build_id_bytes = entry->build_id_bytes};

	memcpy(key.build_id, entry->build_id, entry->build_id_bytes);
	return key;
}

static bool describe(int fd, struct statx *file)
{
	int flags = fcntl(fd, F_GETFL);

	/* O_PATH is refused, as anyone can get that for a file they may not read. Files of size 0
	 * are refused, which keeps out those in /proc, where a read may wait for ever. */
	return flags >= 0 && !(flags & O_PATH) && (flags & O_ACCMODE) != O_WRONLY &&
	       (flags & O_ACCMODE) != O_ACCMODE &&
	       statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, file) == 0 &&
	       S_ISREG(file->stx_mode) && file->stx_size > 0;
}

bool offer_is_readable_file(int fd)
{
	struct statx file;

	return describe(fd, &file);
}

/* Among the new entry and the others of its build, those without a file get another's copy. */
static void add_entry(struct offer_catalog *catalog, struct offer_entry *added)
{
	uint64_t uid = added->key.build.uid;

	for (const struct offer_entry *other = catalog->by_file; other; other = other->hh.next) {
		if (other->borrows == added->borrows || other->key.build.uid != uid ||
		    uid == OVERFLOW_UID || !module_is_same_build(other->module, added->module))
			continue;
		if (added->borrows)
			module_use_file_copy(added->module, other->module->fd);
		else
			module_use_file_copy(other->module, added->module->fd);
	}
	HASH_ADD(hh, catalog->by_file, key, sizeof added->key, added);
}

/* The other half of our descriptors is for rings, which matter more than names. */
static bool has_room(const struct offer_catalog *catalog)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
	    HASH_COUNT(catalog->by_file) < limit.rlim_cur / 2)
		return true;
	log_message(LOG_WARNING, "hosts offer more files than we may keep open, so some functions "
				 "go unnamed; raise `ulimit -n`");
	return false;
}

struct module *offer_catalog_get(struct offer_catalog *catalog, const struct reader_module *wanted,
				 uid_t uid, int fd)
{
	struct statx file = {0};
	struct offer_entry *entry;

	if (fd >= 0 && !describe(fd, &file))
		return NULL;

	struct file_key key = {
		build_key_of(&wanted->entry, uid),
		file.stx_dev_major,
		file.stx_dev_minor,
		file.stx_ino,
		file.stx_size,
		(uint64_t)file.stx_mtime.tv_sec,
		file.stx_mtime.tv_nsec,
		XXH3_64bits(wanted->path, strlen(wanted->path)),
		0,
	};
	HASH_FIND(hh, catalog->by_file, &key, sizeof key, entry);
	if (entry)
		return module_retain(entry->module);
	if (fd >= 0 && (!has_room(catalog) || (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0))
		return NULL;

	entry = memory_zeroed(1, sizeof *entry);
	entry->key = key;
	entry->module = module_new(fd < 0 ? MODULE_KIND_VDSO : MODULE_KIND_FILE, &wanted->entry,
				   wanted->path);
	entry->module->is_confined = true;
	entry->module->fd = fd;
	add_entry(catalog, entry);
	return module_retain(entry->module);
}

void offer_catalog_share_with(struct offer_catalog *catalog, struct module *stand_in, uid_t uid)
{
	struct file_key key = {.build = build_key_of(&stand_in->entry, uid),
			       .stand_in_serial = stand_in->serial};
	struct offer_entry *entry;

	HASH_FIND(hh, catalog->by_file, &key, sizeof key, entry);
	if (entry)
		return;
	entry = memory_zeroed(1, sizeof *entry);
	entry->key = key;
	entry->borrows = true;
	entry->module = module_retain(stand_in);
	add_entry(catalog, entry);
}

/* Empties the table, and adds again what is to stay. */
static void drop_entries(struct offer_catalog *catalog, bool used_too)
{
	struct offer_entry *next = catalog->by_file;

	HASH_CLEAR(hh, catalog->by_file);
	while (next) {
		struct offer_entry *entry = next;

		next = entry->hh.next;
		if (used_too || entry->module->references == 1) {
			module_release(entry->module);
			free(entry);
		} else {
			HASH_ADD(hh, catalog->by_file, key, sizeof entry->key, entry);
		}
	}
}

void offer_catalog_sweep(struct offer_catalog *catalog)
{
	drop_entries(catalog, false);
}

void offer_catalog_fini(struct offer_catalog *catalog)
{
	drop_entries(catalog, true);
}
