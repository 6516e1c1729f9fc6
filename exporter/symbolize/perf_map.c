#include "exporter/symbolize/perf_map.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"

#include <ctype.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <urcu/list.h>

enum {
	MAX_MAPS = 1024,
	MAX_NAME_BYTES = 1024,
	MAX_UNREAD_BYTES = 64 << 20,
	READ_BYTES = 64 << 10,     /* also the longest line */
	ENTRY_OVERHEAD_BYTES = 48, /* the tree's node, and malloc's headers */
};

struct perf_maps {
	/* Guards the lists, the trees and the counts. It is held for one line or one address at a
	 * time, so that reading a large map does not hold up look-ups in another. */
	pthread_mutex_t lock;
	struct cds_list_head maps;    /* least recently used first */
	struct cds_list_head entries; /* likewise */
	size_t map_count;
	size_t bytes;
	size_t max_bytes;
};

struct perf_map {
	struct cds_list_head by_use;
	uint64_t module_serial;
	unsigned users;
	void *tree; /* of entries, which never overlap */
	bool overflow_logged;
	/* Guards the two fields below. Taken before the lock of all maps. */
	pthread_mutex_t read_lock;
	off_t read_off;
	bool skipping_line; /* read_off is inside a line whose start we don't have */
};

struct code_range {
	uint64_t first;
	uint64_t last;
};

struct perf_entry {
	struct code_range range; /* first, as the tree's key */
	struct cds_list_head by_use;
	struct perf_map *map;
	char name[];
};

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
	const struct code_range *a = left, *b = right;

	return (a->first > b->last) - (a->last < b->first);
}

static struct perf_entry *find_entry(const struct perf_map *map, struct code_range range)
{
	struct perf_entry **node = tfind(&range, &map->tree, compare_ranges);

	return node ? *node : NULL;
}

static size_t entry_bytes(const struct perf_entry *entry)
{
	return sizeof *entry + strlen(entry->name) + 1 + ENTRY_OVERHEAD_BYTES;
}

static void remove_entry(struct perf_maps *maps, struct perf_entry *entry)
{
	tdelete(entry, &entry->map->tree, compare_ranges);
	cds_list_del(&entry->by_use);
	maps->bytes -= entry_bytes(entry);
	free(entry);
}

static void remove_overlapping(struct perf_maps *maps, struct perf_map *map,
			       struct code_range range)
{
	for (struct perf_entry *old; (old = find_entry(map, range));)
		remove_entry(maps, old);
}

static void clear_map(struct perf_maps *maps, struct perf_map *map)
{
	remove_overlapping(maps, map, (struct code_range){0, UINT64_MAX});
}

static void remove_map(struct perf_maps *maps, struct perf_map *map)
{
	clear_map(maps, map);
	cds_list_del(&map->by_use);
	maps->map_count--;
	pthread_mutex_destroy(&map->read_lock);
	free(map);
}

/* Warns only when a map pushes out its own entries: those of other maps may be of ended processes.
 */
static void evict_entries(struct perf_maps *maps, struct perf_map *growing)
{
	struct perf_entry *entry, *next;

	cds_list_for_each_entry_safe (entry, next, &maps->entries, by_use) {
		if (maps->bytes <= maps->max_bytes)
			break;
		if (entry->map == growing && !growing->overflow_logged) {
			growing->overflow_logged = true;
			log_message(LOG_WARNING,
				    "a perf map outgrew its half of --symbol-cache, so "
				    "some JIT frames may go unnamed");
		}
		remove_entry(maps, entry);
	}
}

/* Reads a hexadecimal number and the blanks after it. */
static bool take_number(const char **text, uint64_t *number)
{
	char *end;

	if (!isxdigit((unsigned char)**text))
		return false;
	*number = strtoull(*text, &end, 16);
	*text = end + strspn(end, " \t");
	return *text > end;
}

static void add_entry(struct perf_maps *maps, struct perf_map *map, struct code_range range,
		      const char *name, size_t length)
{
	struct perf_entry *entry = memory_zeroed(1, sizeof *entry + length + 1);

	entry->range = range;
	entry->map = map;
	memcpy(entry->name, name, length);
	if (!tsearch(entry, &map->tree, compare_ranges))
		memory_exhausted();
	cds_list_add_tail(&entry->by_use, &maps->entries);
	maps->bytes += entry_bytes(entry);
	evict_entries(maps, map);
}

static void add_line(struct perf_maps *maps, struct perf_map *map, const char *text)
{
	uint64_t start, size;

	text += strspn(text, " \t");
	if (!take_number(&text, &start) || !take_number(&text, &size) || start + size <= start)
		return;
	size_t length = strnlen(text, MAX_NAME_BYTES);
	while (length && isspace((unsigned char)text[length - 1]))
		length--;

	/* New code in any part of a range means that all the old code there is gone. */
	struct code_range range = {start, start + size - 1};
	AUTO_LOCK(&maps->lock);
	remove_overlapping(maps, map, range);
	if (length)
		add_entry(maps, map, range, text, length);
}

/* Returns how many bytes it used: a partial last line is left for the next time. */
static size_t add_lines(struct perf_maps *maps, struct perf_map *map, char *text, size_t size)
{
	size_t used = 0;

	for (char *end; (end = memchr(text + used, '\n', size - used)); used = end + 1 - text) {
		*end = '\0';
		if (!map->skipping_line)
			add_line(maps, map, text + used);
		map->skipping_line = false;
	}
	if (used || size < READ_BYTES)
		return used;
	map->skipping_line = true;
	return size;
}

static void read_new_lines(struct perf_maps *maps, struct perf_map *map, int fd)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_size == map->read_off)
		return;
	if (status.st_size < map->read_off || status.st_size - map->read_off > MAX_UNREAD_BYTES) {
		/* Lines that we will never see may have replaced any entry. */
		pthread_mutex_lock(&maps->lock);
		clear_map(maps, map);
		pthread_mutex_unlock(&maps->lock);
		map->skipping_line = status.st_size > MAX_UNREAD_BYTES;
		map->read_off = map->skipping_line ? status.st_size - MAX_UNREAD_BYTES : 0;
	}

	AUTO_FREE char *buffer = memory_resize(NULL, READ_BYTES, 1);
	while (map->read_off < status.st_size) {
		ssize_t size = pread(fd, buffer, READ_BYTES, map->read_off);
		size_t used = size > 0 ? add_lines(maps, map, buffer, size) : 0;
		if (!used)
			break;
		map->read_off += (off_t)used;
	}
}

static struct perf_map *find_or_add_map(struct perf_maps *maps, uint64_t module_serial)
{
	struct perf_map *map, *next;

	cds_list_for_each_entry (map, &maps->maps, by_use) {
		if (map->module_serial == module_serial) {
			cds_list_del(&map->by_use);
			cds_list_add_tail(&map->by_use, &maps->maps);
			return map;
		}
	}
	cds_list_for_each_entry_safe (map, next, &maps->maps, by_use) {
		if (maps->map_count < MAX_MAPS)
			break;
		if (!map->users)
			remove_map(maps, map);
	}
	map = memory_zeroed(1, sizeof *map);
	map->module_serial = module_serial;
	pthread_mutex_init(&map->read_lock, NULL);
	cds_list_add_tail(&map->by_use, &maps->maps);
	maps->map_count++;
	return map;
}

struct perf_maps *perf_maps_new(size_t max_bytes)
{
	struct perf_maps *maps = memory_zeroed(1, sizeof *maps);

	pthread_mutex_init(&maps->lock, NULL);
	CDS_INIT_LIST_HEAD(&maps->maps);
	CDS_INIT_LIST_HEAD(&maps->entries);
	maps->max_bytes = max_bytes;
	return maps;
}

void perf_maps_free(struct perf_maps *maps)
{
	struct perf_map *map, *next;

	if (!maps)
		return;
	cds_list_for_each_entry_safe (map, next, &maps->maps, by_use)
		remove_map(maps, map);
	pthread_mutex_destroy(&maps->lock);
	free(maps);
}

size_t perf_maps_bytes(struct perf_maps *maps)
{
	AUTO_LOCK(&maps->lock);
	return maps->bytes;
}

/* The name is copied, because another thread may drop the entry as soon as we unlock. */
static bool copy_name(struct perf_maps *maps, const struct perf_map *map, uint64_t address,
		      char name[MAX_NAME_BYTES + 1])
{
	AUTO_LOCK(&maps->lock);

	struct perf_entry *entry = find_entry(map, (struct code_range){address, address});
	if (entry) {
		cds_list_del(&entry->by_use);
		cds_list_add_tail(&entry->by_use, &maps->entries);
		memcpy(name, entry->name, strlen(entry->name) + 1);
	}
	return entry != NULL;
}

void perf_maps_resolve(struct perf_maps *maps, const struct module *module,
		       const uint64_t *addresses, size_t count, symbol_callback *callback,
		       void *context)
{
	char name[MAX_NAME_BYTES + 1];
	struct symbol_line line = {.function = name, .system_name = name, .file = ""};

	pthread_mutex_lock(&maps->lock);
	struct perf_map *map = find_or_add_map(maps, module->serial);
	map->users++;
	pthread_mutex_unlock(&maps->lock);

	pthread_mutex_lock(&map->read_lock);
	read_new_lines(maps, map, atomic_load(&module->fd));
	pthread_mutex_unlock(&map->read_lock);
	for (size_t i = 0; i < count; i++) {
		bool found = copy_name(maps, map, addresses[i], name);

		callback(context, i, found ? &line : NULL, found);
	}

	pthread_mutex_lock(&maps->lock);
	map->users--;
	pthread_mutex_unlock(&maps->lock);
}
