/* Reads the live table of live_layout.h, while it changes or after its host is gone. */
#ifndef SHM_RING_LIVE_READER_H
#define SHM_RING_LIVE_READER_H

#include "shm/ring/reader.h"

/* Delivers a heap reading as RECORD_INUSE records. Several may share a stack, and a record may
 * weigh 0 bytes. The objects and bytes that have no stack go to `missed`, at most once. A record's
 * time is about that of its first allocation; its size_bytes and running totals are 0. Its modules
 * may be newer than the last status that was read. -ENOENT when the ring has no live table, as with
 * jemalloc's back end. */
int reader_visit_live(struct segment_reader *reader, const struct reader_sink *sink);

#endif
