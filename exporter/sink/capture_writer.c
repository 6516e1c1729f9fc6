#include "exporter/sink/capture_writer.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int capture_writer_create(struct capture_writer *writer, const char *path, mode_t mode)
{
	const char *slash = strrchr(path, '/');

	if (asprintf(&writer->draft, "%.*s.ringprof-%d-%" PRIx64,
		     slash ? (int)(slash + 1 - path) : 0, path, gettid(),
		     clock_ns(CLOCK_REALTIME)) < 0)
		memory_exhausted();
	writer->path = memory_copy_string(path);

	int fd = open(writer->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	writer->error = fd < 0 ? -errno : capture_file_from_fd(fd, &writer->file);
	return writer->error;
}

int capture_writer_attach(struct capture_writer *writer, int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	writer->error = copy < 0 ? -errno : capture_file_from_fd(copy, &writer->file);
	return writer->error;
}

void capture_writer_add(struct capture_writer *writer, struct event_batch *batch)
{
	struct name_requests wishes = {0};
	struct buffer chunks = {0};

	sample_sort(batch);
	for (size_t next = 0; next < batch->count && !writer->error;)
		next = sample_encode_chunk(&writer->samples, writer->rules, batch, next, &chunks,
					   writer->symbolizer ? &wishes : NULL);
	name_encode(&writer->names, writer->rules, writer->symbolizer, &wishes, &chunks);
	if (batch->readings.size)
		buffer_append(&chunks, batch->readings.bytes, batch->readings.size);
	if (!writer->error)
		writer->error = capture_file_append(writer->file, &chunks);
	name_requests_fini(&wishes);
	buffer_fini(&chunks);
	event_batch_fini(batch);
}

int capture_writer_finish(struct capture_writer *writer)
{
	int result = writer->error;

	capture_file_release(writer->file);
	if (writer->draft && result == 0 && rename(writer->draft, writer->path) < 0)
		result = -errno;
	if (writer->draft && result < 0)
		unlink(writer->draft);
	free(writer->draft);
	free(writer->path);
	dictionary_fini(&writer->samples);
	dictionary_fini(&writer->names);
	*writer = (struct capture_writer){0};
	return result;
}
