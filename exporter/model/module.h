/* A file of code that frames point into. Shared between hosts, windows and threads by count. */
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
	uint64_t serial; /* never repeats within this process */
	/* The file that the host mapped, checked against the build id, or else the size and time.
	 * -1 while out of reach; set at most once, though module_borrow_file() may put another copy
	 * behind it. Use pread or mmap: the offset is shared. */
	_Atomic int fd;
	/* CLOCK_MONOTONIC, or 0. Until then `fd` may yet come, so naming should wait for it. */
	_Atomic uint64_t awaited_until_ns;
	/* Its host may have fewer rights than we do. Names then come only from `fd`, and from debug
	 * files that anyone may read; and they are kept apart from those of other files. */
	bool is_confined;
	struct module_entry entry; /* as the first host to load it described it */
	char *path; /* as that host knew it. Any bytes; never opened past the read stage. */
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
struct module *module_retain(struct module *module);
void module_release(struct module *module);
/* For a module whose own file is gone. Gives it `fd`, a borrowed copy of the same build, unless it
 * has one as large: the largest copy is the least stripped, in whatever order they are met. */
void module_borrow_file(struct module *module, int fd);

/* What code without a name is called: "libz.so.1+0x3a40", for the module at `path`. */
void module_format_offset_name(const char *path, uint64_t address,
			       char name[MODULE_OFFSET_NAME_BYTES]);
/* Whether `name` is of that form, and so says only where the code lies in this module. */
bool module_is_offset_name(const struct module *module, const char *name);

#endif
