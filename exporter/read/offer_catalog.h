/*
 * The modules made from files that hosts offered. They go by the file itself and its host's user,
 * never by a build id alone, which any host can claim.
 */
#ifndef EXPORTER_READ_OFFER_CATALOG_H
#define EXPORTER_READ_OFFER_CATALOG_H

#include "exporter/model/module.h"
#include "shm/ring/reader.h"

#include <sys/types.h>

/* All zeros is empty. */
struct offer_catalog {
	struct offer_entry *by_file;
	struct offer_entry *by_build;
};

void offer_catalog_fini(struct offer_catalog *catalog);
/* Forgets the modules that nothing else refers to. */
void offer_catalog_sweep(struct offer_catalog *catalog);

/* Whether `fd` is a regular file that is open for reading. It asks no file system to do any work.
 */
bool offer_is_readable_file(int fd);
/* Returns a reference, or NULL when `fd`, which is borrowed, will not do. -1 is for the vDSO. */
struct module *offer_catalog_get(struct offer_catalog *catalog, const struct reader_module *wanted,
				 uid_t uid, int fd);
/* Borrowed, or NULL: this build, as another host of the same user offered it. */
struct module *offer_catalog_find_build(const struct offer_catalog *catalog,
					const struct module_entry *entry, uid_t uid);

#endif
