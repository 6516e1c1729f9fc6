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

/* Empties the table, and then passes each of its items to `destroy`. */
#define HASH_DESTROY(head, destroy)                                                                \
	do {                                                                                       \
		__typeof__(head) next_ = (head);                                                   \
		HASH_CLEAR(hh, head);                                                              \
		for (__typeof__(head) item_; (item_ = next_); destroy(item_))                      \
			next_ = item_->hh.next;                                                    \
	} while (0)

#endif
