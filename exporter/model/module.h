/* A module is a program, library or other code that frames point into. It is reference-counted,
 * and shared between hosts, windows and threads. */
#ifndef EXPORTER_MODEL_MODULE_H
#define EXPORTER_MODEL_MODULE_H

#include "shm/ring/layout.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>

#define MODULE_OFFSET_NAME_BYTES (NAME_MAX + 32)

enum module_kind {
	MODULE_KIND_FILE,
	MODULE_KIND_VDSO,
	/* One process's code outside any file. Addresses are absolute, and `fd` is its perf map. */
	MODULE_KIND_JIT,
	/* One process's interpreted code. Addresses are as name_frame() makes them; `fd` is its
	 * ring. */
	MODULE_KIND_INTERPRETED,
	MODULE_KIND_COUNT,
};

/* Only the atomic fields change once the module is shared. */
struct module {
	_Atomic uint32_t references;
	enum module_kind kind;
	uint64_t serial;  /* random, so it tells this module from all others, freed ones too */
	uint64_t made_ns; /* CLOCK_MONOTONIC */
	/* The file that the host mapped, checked against the build id, or else the size and time.
	 * It is -1 while we can't open that file. The number is set at most once, though
	 * module_use_file_copy() may dup3() another copy onto it. Use pread or mmap, because
	 * threads share the file offset. */
	_Atomic int fd;
	/* CLOCK_MONOTONIC, or 0. Until then `fd` may still be set, so the symbolizer waits for it.
	 */
	_Atomic uint64_t awaited_until_ns;
	/* Its host may have fewer rights than we do. So that we leak nothing to it, names come only
	 * from `fd` and from debug files that anyone may read, and are kept apart from those of
	 * other files. */
	bool is_confined;
	uint8_t ring_id[SEGMENT_ID_BYTES]; /* for generated code: whose it is */
	struct module_entry entry;         /* as the first host to load it described it */
	char *path; /* as that host saw it; any bytes. Only the rings' reader may open it */
};

/* Its addresses mean something in one process only, and no file holds its code. */
static inline bool module_is_generated(const struct module *module)
{
	return module->kind == MODULE_KIND_JIT || module->kind == MODULE_KIND_INTERPRETED;
}

static inline bool module_is_same_build(const struct module *a, const struct module *b)
{
	return a->kind == MODULE_KIND_FILE && b->kind == MODULE_KIND_FILE &&
	       a->entry.build_id_bytes && a->entry.build_id_bytes == b->entry.build_id_bytes &&
	       memcmp(a->entry.build_id, b->entry.build_id, a->entry.build_id_bytes) == 0;
}

/* With one reference, and no descriptor. */
struct module *module_new(enum module_kind kind, const struct module_entry *entry,
			  const char *path);
/* The same for the JIT or interpreted code of one ring's process. */
struct module *module_new_generated(enum module_kind kind, const uint8_t ring_id[SEGMENT_ID_BYTES]);
struct module *module_retain(struct module *module);
void module_release(struct module *module);
/* For a module whose own file is gone: duplicates `fd`, which is another copy of the same build,
 * unless the module has a copy at least as large. The largest copy is the least stripped, and this
 * way it wins whatever the order of the calls. */
void module_use_file_copy(struct module *module, int fd);

/* Whether the open file is the one described: by its build id, or without one by size and time. */
bool module_entry_matches_file(const struct module_entry *entry, int fd);
/* Formats the name for code that has no symbol, such as "libz.so.1+0x3a40". */
void module_format_offset_name(const char *path, uint64_t address,
			       char name[MODULE_OFFSET_NAME_BYTES]);
/* Whether `name` has that form for this module, and so is only an offset. */
bool module_is_offset_name(const struct module *module, const char *name);

#endif
