/* uthash, set up as the exporter uses it. Include this instead of <uthash.h>. */
#ifndef EXPORTER_BASE_HASH_TABLE_H
#define EXPORTER_BASE_HASH_TABLE_H

#include "exporter/base/memory.h"

#include <xxhash.h>

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#define uthash_fatal(message) memory_exhausted()
#include <uthash.h>

/* A table grows when one chain gets this long. At the usual 10, look-ups chase several pointers. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 6U

#endif
