/* Opens a pprof file of any tool, gzipped or not, within limits. */
#ifndef EXPORTER_SOURCE_PPROF_PPROF_FILE_H
#define EXPORTER_SOURCE_PPROF_PPROF_FILE_H

#include "proto/pprof.pb-c.h"
#include "shm/base/error.h"

#define PPROF_MAX_MIB 128        /* once decompressed */
#define PPROF_MAX_MEMORY_MIB 512 /* once parsed */

/* The message is for pprof__profile__free_unpacked, with no allocator. `error` omits the path. */
int pprof_file_read(const char *path, Pprof__Profile **out, struct error *error);

#endif
