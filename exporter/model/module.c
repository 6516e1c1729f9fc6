#include "exporter/model/module.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/base/random.h"
#include "shm/ring/build_id.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct module *module_new(enum module_kind kind, const struct module_entry *entry, const char *path)
{
	return MEMORY_NEW(module, .references = 1, .kind = kind, .serial = random_number(),
			  .made_ns = clock_ns(CLOCK_MONOTONIC), .fd = -1, .entry = *entry,
			  .path = memory_copy_string(path));
}

struct module *module_new_generated(enum module_kind kind, const uint8_t ring_id[SEGMENT_ID_BYTES])
{
	struct module *module = module_new(kind, &(struct module_entry){0},
					   kind == MODULE_KIND_JIT ? "[jit]" : "[interpreted]");

	memcpy(module->ring_id, ring_id, SEGMENT_ID_BYTES);
	return module;
}

struct module *module_retain(struct module *module)
{
	atomic_fetch_add(&module->references, 1);
	return module;
}

void module_release(struct module *module)
{
	if (!module || atomic_fetch_sub(&module->references, 1) > 1)
		return;
	if (module->fd >= 0)
		close(module->fd);
	free(module->path);
	free(module);
}

void module_use_file_copy(struct module *module, int fd)
{
	struct stat held, copy;

	if (module->fd < 0)
		module->fd = file_duplicate(fd);
	else if (fstat(module->fd, &held) == 0 && fstat(fd, &copy) == 0 &&
		 copy.st_size > held.st_size)
		dup3(fd, module->fd, O_CLOEXEC); /* other threads may be using the number */
}

bool module_entry_matches_file(const struct module_entry *entry, int fd)
{
	uint8_t id[MODULE_BUILD_ID_BYTES];
	struct stat file;

	if (fd < 0)
		return false;
	if (entry->build_id_bytes)
		return build_id_read(fd, id) == entry->build_id_bytes &&
		       memcmp(id, entry->build_id, entry->build_id_bytes) == 0;
	return entry->file_bytes && fstat(fd, &file) == 0 &&
	       (uint64_t)file.st_size == entry->file_bytes &&
	       timespec_ns(file.st_mtim) == entry->file_mtime_ns;
}

void module_format_offset_name(const char *path, uint64_t address,
			       char name[MODULE_OFFSET_NAME_BYTES])
{
	const char *base = basename(path);

	snprintf(name, MODULE_OFFSET_NAME_BYTES, "%.*s+0x%" PRIx64, NAME_MAX,
		 *base ? base : "[unknown]", address);
}

bool module_is_offset_name(const struct module *module, const char *name)
{
	const char *plus = strrchr(name, '+');
	char expected[MODULE_OFFSET_NAME_BYTES];

	if (!plus)
		return false;
	module_format_offset_name(module->path, strtoull(plus + 1, NULL, 16), expected);
	return strcmp(name, expected) == 0;
}
