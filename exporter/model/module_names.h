/* Adds its module to each function's name, for the `module-in-names` setting. A server merges many
 * windows, so unlike those of function_names.h these names can't depend on what else a profile
 * holds. */
#ifndef EXPORTER_MODEL_MODULE_NAMES_H
#define EXPORTER_MODEL_MODULE_NAMES_H

#include "exporter/model/profile.h"

/* Returns the same profile, with names such as "deflate (libz.so.1)". Interpreted code has its file
 * and that file's folder instead: "index (shop/views.py)". It borrows most of its tables from
 * `source`, so it must not be changed, and only module_names_free() frees it. */
const struct profile *module_names_new(const struct profile *source);
void module_names_free(const struct profile *named);

#endif
