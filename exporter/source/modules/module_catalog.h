/* Finds the file behind each module entry, and shares it between the hosts that load it. */
#ifndef EXPORTER_SOURCE_MODULES_MODULE_CATALOG_H
#define EXPORTER_SOURCE_MODULES_MODULE_CATALOG_H

#include "exporter/model/module.h"
#include "exporter/source/modules/held_files.h"
#include "shm/ring/reader.h"

/* All zeros is an empty catalog. */
struct module_catalog {
	struct catalog_entry *entries;
};

void module_catalog_fini(struct module_catalog *catalog);
/* Returns a reference. If we can't open the right file, the module has no descriptor until another
 * host of the same user has a copy of that build. */
struct module *module_catalog_get(struct module_catalog *catalog,
				  const struct reader_module *wanted, const struct process *process,
				  struct held_files *held);
/* For a module without a file that is from another catalog: gives it such a copy, now or later. */
void module_catalog_share_with(struct module_catalog *catalog, struct module *stand_in, uid_t uid);
/* Forgets the modules that nothing else refers to, which closes their files. */
void module_catalog_sweep(struct module_catalog *catalog);

/* Gives a MODULE_KIND_JIT module its process's perf map, if there is one by now. */
void module_open_perf_map(struct module *module, const struct process *process,
			  const struct segment_identity *identity);

#endif
