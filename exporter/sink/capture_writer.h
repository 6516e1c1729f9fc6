/* Writes a whole capture, names included, on the calling thread. */
#ifndef EXPORTER_SINK_CAPTURE_WRITER_H
#define EXPORTER_SINK_CAPTURE_WRITER_H

#include "exporter/capture/capture_file.h"
#include "exporter/capture/sample_encoder.h"

#include <sys/types.h>

/* Set the first two, and the rest to zeros. */
struct capture_writer {
	struct symbolizer *symbolizer; /* borrowed; NULL for no names */
	const struct rules *rules;     /* borrowed; may be NULL */
	struct capture_file *file;
	char *path;
	char *draft;
	struct dictionary samples;
	struct dictionary names;
	int error; /* the first */
};

/* The file gets its name only once it is whole. */
int capture_writer_create(struct capture_writer *writer, const char *path, mode_t mode);
/* Instead, an empty file that is open. `fd` is borrowed for the call. */
int capture_writer_attach(struct capture_writer *writer, int fd);
/* Leaves the batch empty. */
void capture_writer_add(struct capture_writer *writer, struct event_batch *batch);
/* Frees all. Returns the first error, after which it leaves no new file. */
int capture_writer_finish(struct capture_writer *writer);

#endif
