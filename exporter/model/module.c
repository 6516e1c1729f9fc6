#include "exporter/model/module.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <unistd.h>

struct module *module_new(enum module_kind kind, const struct module_entry *entry, const char *path)
{
	static _Atomic uint64_t last_serial;
	struct module *module = memory_zeroed(1, sizeof *module);

	atomic_init(&module->references, 1);
	atomic_init(&module->fd, -1);
	module->kind = kind;
	module->serial = atomic_fetch_add(&last_serial, 1) + 1;
	module->entry = *entry;
	module->path = memory_copy_string(path);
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
