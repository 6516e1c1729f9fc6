#include "exporter/source/modules/module_catalog.h"
#include "exporter/base/file.h"
#include "exporter/base/hash_table.h"
#include "exporter/base/log.h"
#include "exporter/source/modules/sidecar_socket.h"
#include "shm/base/clock.h"
#include "shm/settings/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Hashed up to the end of the path. Each copy of a build is a module of its own, since one may be
 * stripped and another not. */
struct catalog_key {
	uint64_t uid; /* what was opened for one user is not shown to another */
	/* With a build id, these are of the file that was opened, and 0 when none was. */
	uint64_t file_bytes;
	uint64_t file_mtime_ns;
	uint64_t device, inode; /* of a file that was passed */
	uint64_t placeholder_serial;
	uint8_t build_id[MODULE_BUILD_ID_BYTES];
	uint8_t build_id_bytes;
	uint8_t is_vdso;
	uint8_t is_confined;
	char path[MODULE_PATH_BYTES + 1];
};

struct catalog_entry {
	UT_hash_handle hh;
	struct module *module;
	uid_t uid;
	bool borrows; /* its own file was out of reach, so it uses another copy of the build */
	char key[];
};

static int keep_if_matching(int fd, const struct module_entry *entry)
{
	if (module_entry_matches_file(entry, fd))
		return fd;
	file_close(&fd);
	return -1;
}

static bool lies_within(const struct held_mapping *mapping, const struct module_entry *entry)
{
	return mapping->start < entry->end && mapping->start >= (entry->start & ~UINT64_C(0xfff));
}

static int search_held(const struct held_files *held, const struct module_entry *entry)
{
	for (size_t i = 0; i < held->count; i++) {
		int fd = held_file_fd(held->items[i].file);

		/* Files that one package installed share their time, and maybe their size. */
		if ((entry->build_id_bytes || lies_within(&held->items[i], entry)) &&
		    module_entry_matches_file(entry, fd))
			return file_duplicate(fd);
	}
	return -1;
}

static int open_module(const struct reader_module *wanted, const struct process *process,
		       struct held_files *held)
{
	const struct module_entry *entry = &wanted->entry;
	const struct file_user *user = &process->user;
	struct stat file;
	int fd = keep_if_matching(file_open_as(user, "", wanted->path, 0, &file), entry);

	if (fd < 0 && process->pid)
		fd = keep_if_matching(file_open_as(user, process->root, wanted->path, 0, &file),
				      entry);
	if (fd < 0)
		fd = search_held(held, entry);
	if (fd < 0 && process->pid) {
		held_files_refresh(held, process);
		fd = search_held(held, entry);
	}
	/* The process has ended, or has unloaded the library. */
	if (fd < 0 && held->pool)
		fd = keep_if_matching(file_duplicate(offered_libraries_find_build(
					      held->pool->offered, user->uid, entry)),
				      entry);
	return fd;
}

/* Whether the path is like /proc/self/fd/N, as for a library in a memfd. N differs from run to run.
 */
static bool is_descriptor_link(const char *path)
{
	return text_starts_with(path, "/dev/fd/") ||
	       (text_starts_with(path, "/proc/") && strstr(path, "/fd/"));
}

/* Takes `fd`, which may be -1. */
static struct module *new_file_module(const struct reader_module *wanted, int fd)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	if (is_descriptor_link(wanted->path) && readlink(link, path, sizeof path - 1) > 0 &&
	    strstr(path, " (deleted)"))
		*strstr(path, " (deleted)") = '\0';

	struct module *module =
		module_new(MODULE_KIND_FILE, &wanted->entry, *path ? path : wanted->path);
	module->fd = fd;
	return module;
}

/* A sidecar does not warn here, since the host's helper thread may still pass it the file. */
static void warn_if_lost(const struct module *module, const struct held_files *held)
{
	for (size_t i = 0; module->fd < 0 && i < held->count && !held->pool->keeps_files; i++) {
		if (held->items[i].deleted && lies_within(&held->items[i], &module->entry)) {
			log_message(LOG_WARNING,
				    "%s was deleted or replaced before we could open it%s",
				    module->path,
				    module->entry.build_id_bytes
					    ? "; to name its functions, put a copy on --debug-path"
					    : ", so its functions go unnamed");
			return;
		}
	}
}

/* The process's mapping at the module's address, if it has the module's path. */
static const struct held_mapping *find_mapping(const struct reader_module *wanted,
					       const struct held_files *held)
{
	char resolved[PATH_MAX];

	for (const struct held_mapping *mapping = held->items;
	     mapping && mapping < held->items + held->count; mapping++) {
		const char *path = held_file_path(mapping->file);

		if (lies_within(mapping, &wanted->entry) &&
		    (is_descriptor_link(wanted->path) ||
		     strcmp(basename(path), basename(wanted->path)) == 0 ||
		     (realpath(wanted->path, resolved) && strcmp(resolved, path) == 0)))
			return mapping;
	}
	return NULL;
}

/* Identifies a file without a build id by its mapping. The host takes size and time from the path
 * when it first meets the module, so they may be missing, or belong to a replacement. Returns NULL
 * if they are right. */
static struct module *identify_by_mapping(const struct reader_module *wanted,
					  const struct process *process, struct held_files *held)
{
	if (process->pid)
		held_files_refresh(held, process);

	const struct held_mapping *mapping = find_mapping(wanted, held);
	int fd = mapping ? held_file_fd(mapping->file) : -1;
	if (wanted->entry.file_bytes && !(is_descriptor_link(wanted->path) && mapping) &&
	    (!mapping || !mapping->deleted || module_entry_matches_file(&wanted->entry, fd)))
		return NULL;

	struct module *module = new_file_module(wanted, file_duplicate(fd));
	struct stat file = {0};
	if (fd >= 0)
		fstat(fd, &file);
	module->entry.file_bytes = (uint64_t)file.st_size;
	module->entry.file_mtime_ns = timespec_ns(file.st_mtim);
	warn_if_lost(module, held);
	return module;
}

static void make_key(struct catalog_key *key, const struct module_entry *entry, const char *path,
		     uid_t uid)
{
	memset(key, 0, offsetof(struct catalog_key, path));
	key->uid = uid;
	key->is_vdso = (entry->flags & MODULE_VDSO) != 0;
	key->build_id_bytes = entry->build_id_bytes;
	memcpy(key->build_id, entry->build_id, entry->build_id_bytes);
	if (!entry->build_id_bytes) {
		key->file_bytes = entry->file_bytes;
		key->file_mtime_ns = entry->file_mtime_ns;
	}
	snprintf(key->path, sizeof key->path, "%s", path);
}

static size_t key_bytes_of(const struct catalog_key *key)
{
	return offsetof(struct catalog_key, path) + strlen(key->path);
}

static struct catalog_entry *find_entry(const struct module_catalog *catalog,
					const struct catalog_key *key)
{
	struct catalog_entry *entry;

	HASH_FIND(hh, catalog->entries, key, key_bytes_of(key), entry);
	return entry;
}

/* Among a new entry and the others of its build, those without a file get another's copy. */
static void share_copies(const struct module_catalog *catalog, const struct catalog_entry *added)
{
	for (const struct catalog_entry *other = catalog->entries; other; other = other->hh.next) {
		if (other->borrows == added->borrows || other->uid != added->uid ||
		    other->module->is_confined != added->module->is_confined ||
		    (added->module->is_confined && added->uid == OVERFLOW_UID) ||
		    !module_is_same_build(other->module, added->module))
			continue;
		if (added->borrows)
			module_use_file_copy(added->module, other->module->fd);
		else
			module_use_file_copy(other->module, added->module->fd);
	}
}

/* Takes the reference to `module`. */
static struct catalog_entry *add_entry(struct module_catalog *catalog,
				       const struct catalog_key *key, struct module *module)
{
	size_t key_bytes = key_bytes_of(key);
	struct catalog_entry *entry = memory_zeroed(1, sizeof *entry + key_bytes);

	entry->module = module;
	entry->uid = (uid_t)key->uid;
	entry->borrows = module->fd < 0;
	memcpy(entry->key, key, key_bytes);
	share_copies(catalog, entry);
	catalog->confined_count += module->is_confined;
	HASH_ADD_KEYPTR(hh, catalog->entries, entry->key, key_bytes, entry);
	return entry;
}

static struct catalog_entry *find_copy(const struct module_catalog *catalog,
				       struct catalog_key *key, const struct stat *file)
{
	key->file_bytes = (uint64_t)file->st_size;
	key->file_mtime_ns = timespec_ns(file->st_mtim);
	return find_entry(catalog, key);
}

static struct catalog_entry *get_by_build_id(struct module_catalog *catalog,
					     struct catalog_key *key,
					     const struct reader_module *wanted,
					     const struct process *process, struct held_files *held)
{
	struct catalog_entry *entry;
	struct stat file;

	/* Most hosts load the same files as an earlier host, so we need not open them again. */
	if (stat(wanted->path, &file) == 0 && (entry = find_copy(catalog, key, &file)))
		return entry;

	int fd = open_module(wanted, process, held);
	if (fd < 0 || fstat(fd, &file) < 0)
		file = (struct stat){0};
	entry = find_copy(catalog, key, &file);
	if (entry) {
		file_close(&fd);
		return entry;
	}

	entry = add_entry(catalog, key, new_file_module(wanted, fd));
	warn_if_lost(entry->module, held);
	return entry;
}

struct module *module_catalog_get(struct module_catalog *catalog,
				  const struct reader_module *wanted, const struct process *process,
				  struct held_files *held)
{
	enum module_kind kind =
		wanted->entry.flags & MODULE_VDSO ? MODULE_KIND_VDSO : MODULE_KIND_FILE;
	struct catalog_key key;

	make_key(&key, &wanted->entry, wanted->path, process->user.uid);
	if (kind == MODULE_KIND_FILE && wanted->entry.build_id_bytes)
		return module_retain(get_by_build_id(catalog, &key, wanted, process, held)->module);
	if (kind == MODULE_KIND_FILE) {
		struct module *module = identify_by_mapping(wanted, process, held);

		if (module)
			return module;
	}

	struct catalog_entry *entry = find_entry(catalog, &key);
	if (!entry)
		entry = add_entry(catalog, &key, module_new(kind, &wanted->entry, wanted->path));
	if (kind == MODULE_KIND_FILE && entry->module->fd < 0)
		entry->module->fd = open_module(wanted, process, held);
	return module_retain(entry->module);
}

/* The other half of our descriptors is for rings, which matter more than names. */
static bool has_room(const struct module_catalog *catalog)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || catalog->confined_count < limit.rlim_cur / 2)
		return true;
	log_message(LOG_WARNING, "hosts offer more files than we may keep open, so some functions "
				 "go unnamed; raise `ulimit -n`");
	return false;
}

struct module *module_catalog_get_passed(struct module_catalog *catalog,
					 const struct reader_module *wanted, uid_t uid, int fd)
{
	struct passed_file file = {0};
	struct catalog_key key;

	if (fd >= 0 && !passed_file_check(fd, &file))
		return NULL;
	make_key(&key, &wanted->entry, wanted->path, uid);
	key.is_confined = true;
	key.device = file.device;
	key.inode = file.inode;
	key.file_bytes = file.size;
	key.file_mtime_ns = file.mtime_ns;

	const struct catalog_entry *entry = find_entry(catalog, &key);
	if (entry)
		return module_retain(entry->module);
	if (fd >= 0 && (!has_room(catalog) || (fd = file_duplicate(fd)) < 0))
		return NULL;

	struct module *module = module_new(fd < 0 ? MODULE_KIND_VDSO : MODULE_KIND_FILE,
					   &wanted->entry, wanted->path);
	module->is_confined = true;
	module->fd = fd;
	return module_retain(add_entry(catalog, &key, module)->module);
}

void module_catalog_share_with(struct module_catalog *catalog, struct module *placeholder,
			       uid_t uid)
{
	struct catalog_key key;

	make_key(&key, &placeholder->entry, "", uid);
	key.placeholder_serial = placeholder->serial;
	if (!find_entry(catalog, &key))
		add_entry(catalog, &key, module_retain(placeholder));
}

/* Empties the table, and adds again what is to stay. */
static void drop_entries(struct module_catalog *catalog, bool used_too)
{
	struct catalog_entry *next = catalog->entries;

	HASH_CLEAR(hh, catalog->entries);
	while (next) {
		struct catalog_entry *entry = next;
		unsigned key_bytes = entry->hh.keylen;

		next = entry->hh.next;
		/* Once ours is the only reference, no other thread can get one. */
		if (used_too || entry->module->references == 1) {
			catalog->confined_count -= entry->module->is_confined;
			module_release(entry->module);
			free(entry);
		} else {
			HASH_ADD_KEYPTR(hh, catalog->entries, entry->key, key_bytes, entry);
		}
	}
}

void module_catalog_sweep(struct module_catalog *catalog)
{
	drop_entries(catalog, false);
}

void module_catalog_fini(struct module_catalog *catalog)
{
	drop_entries(catalog, true);
}
