/* A sink that writes a whole capture, names included, on the calling thread. */
#ifndef EXPORTER_SINK_CAPTURE_WRITER_H
#define EXPORTER_SINK_CAPTURE_WRITER_H

#include "exporter/capture/capture_file.h"
#include "exporter/capture/dictionary.h"
#include "exporter/capture/event_batch.h"
#include "exporter/symbolize/rules/rules.h"
#include "exporter/symbolize/symbolizer.h"

#include <sys/types.h>

/* Set the first three, and zero the rest. It must stay in place once it has a file. */
struct capture_writer {
	struct symbolizer *symbolizer; /* borrowed; NULL for no names */
	const struct rules *rules;     /* borrowed; may be NULL */
	size_t max_batch_bytes;        /* past which it flushes by itself; 0 for never */

	struct sink sink;
	struct event_batch batch;
	struct capture_file *file;
	char *path;
	char *draft;
	struct dictionary samples;
	struct dictionary names;
	int error; /* the first */
};

/* The file gets its name only once it is whole. */
int capture_writer_create(struct capture_writer *writer, const char *path, mode_t mode);
/* Or it can write to an empty file that is open. `fd` is borrowed for the call. */
int capture_writer_attach(struct capture_writer *writer, int fd);
/* Sorts the events that it has taken by time, and writes them. */
void capture_writer_flush(struct capture_writer *writer);
/* Flushes, and frees all. Returns the first error, after which it leaves no new file. */
int capture_writer_finish(struct capture_writer *writer);

#endif
