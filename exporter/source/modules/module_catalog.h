/* Finds the file behind each module entry, and shares it between the hosts that load it. We open
 * the file ourselves where we may. Otherwise its host passes it to us, and the module is confined.
 */
#ifndef EXPORTER_SOURCE_MODULES_MODULE_CATALOG_H
#define EXPORTER_SOURCE_MODULES_MODULE_CATALOG_H

#include "exporter/model/module.h"
#include "exporter/source/modules/held_files.h"
#include "shm/ring/reader.h"

/* The kernel reports this for every user that is not mapped in our user namespace. */
#define OVERFLOW_UID 65534

/* All zeros is an empty catalog. */
struct module_catalog {
	struct catalog_entry *entries;
	size_t confined_count;
};

void module_catalog_fini(struct module_catalog *catalog);
/* Returns a reference. If we can't open the right file, the module has no descriptor until another
 * host of the same user has a copy of that build. */
struct module *module_catalog_get(struct module_catalog *catalog,
				  const struct reader_module *wanted, const struct process *process,
				  struct held_files *held);
/* The same for a file that a host of `uid` has passed. It is looked up by the file itself, never by
 * a build id alone, which any host can claim. `fd` is borrowed, and is -1 for the vDSO. Returns
 * NULL when it is not usable. */
struct module *module_catalog_get_passed(struct module_catalog *catalog,
					 const struct reader_module *wanted, uid_t uid, int fd);
/* Gives a placeholder a copy of its build, if another host of that user has one, now or later. */
void module_catalog_share_with(struct module_catalog *catalog, struct module *placeholder,
			       uid_t uid);
/* Forgets the modules that nothing else refers to, which closes their files. */
void module_catalog_sweep(struct module_catalog *catalog);

#endif
