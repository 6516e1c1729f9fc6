/* The modules made from files that hosts passed to us. They are looked up by the file itself and
 * its host's user, never by a build id alone, which any host can claim. */
#ifndef EXPORTER_SOURCE_MODULES_OFFER_CATALOG_H
#define EXPORTER_SOURCE_MODULES_OFFER_CATALOG_H

#include "exporter/model/module.h"
#include "shm/ring/reader.h"

#include <sys/types.h>

/* The kernel reports this for every user that is not mapped in our user namespace. */
#define OVERFLOW_UID 65534

/* All zeros is empty. */
struct offer_catalog {
	struct offer_entry *by_file;
};

void offer_catalog_fini(struct offer_catalog *catalog);
/* Forgets the modules that nothing else refers to. */
void offer_catalog_sweep(struct offer_catalog *catalog);

/* Whether `fd` is a regular file that is open for reading. It asks no file system to do any work.
 */
bool offer_is_readable_file(int fd);
/* Returns a reference, or NULL when `fd`, which is borrowed, is not usable. It is -1 for the vDSO.
 */
struct module *offer_catalog_get(struct offer_catalog *catalog, const struct reader_module *wanted,
				 uid_t uid, int fd);
/* Gives a module without a file a copy of its build, if another host of that user offers one, now
 * or later. */
void offer_catalog_share_with(struct offer_catalog *catalog, struct module *stand_in, uid_t uid);

#endif
