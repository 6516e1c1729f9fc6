#include "exporter/sink/capture_writer.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/capture/name_encoder.h"
#include "exporter/capture/sample_encoder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

void capture_writer_flush(struct capture_writer *writer)
{
	struct event_batch *batch = &writer->batch;
	struct name_requests requests = {0};
	struct buffer chunks = {0};

	if (event_batch_is_empty(batch))
		return;
	sample_sort(batch);
	for (size_t next = 0; next < batch->count && !writer->error;)
		next = sample_encode_chunk(&writer->samples, writer->rules, batch, next, &chunks,
					   writer->symbolizer ? &requests : NULL);
	name_encode(&writer->names, writer->rules, writer->symbolizer, &requests, &chunks);
	event_batch_pack_others(batch, writer->rules, &chunks);
	if (!writer->error)
		writer->error = capture_file_append(writer->file, &chunks);
	name_requests_fini(&requests);
	buffer_fini(&chunks);
	event_batch_fini(batch);
}

static void take(void *context, const struct event *event)
{
	struct capture_writer *writer = context;

	event_batch_add(&writer->batch, event);
	if (writer->max_batch_bytes && event_batch_bytes(&writer->batch) > writer->max_batch_bytes)
		capture_writer_flush(writer);
}

/* Takes `fd`, which is -1 after a failure that has set errno. */
static int begin(struct capture_writer *writer, int fd)
{
	writer->error = fd < 0 ? -errno : capture_file_from_fd(fd, &writer->file);
	writer->sink = (struct sink){take, writer, .kinds = event_batch_kinds()};
	return writer->error;
}

int capture_writer_create(struct capture_writer *writer, const char *path, mode_t mode)
{
	writer->draft = file_draft_path(path);
	writer->path = memory_copy_string(path);

	return begin(writer, open(writer->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

int capture_writer_attach(struct capture_writer *writer, int fd)
{
	return begin(writer, file_duplicate(fd));
}

int capture_writer_finish(struct capture_writer *writer)
{
	capture_writer_flush(writer);

	int result = writer->error;
	capture_file_release(writer->file);
	if (writer->draft)
		result = file_commit_draft(AT_FDCWD, writer->draft, writer->path, result);
	free(writer->draft);
	free(writer->path);
	dictionary_fini(&writer->samples);
	dictionary_fini(&writer->names);
	*writer = (struct capture_writer){0};
	return result;
}
