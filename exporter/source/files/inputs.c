#include "exporter/source/files/inputs.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/capture/event_chunk.h"
#include "exporter/source/rings/ring_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define MAGIC_BYTES 8
#define GZIP_MAGIC "\x1f\x8b"
/* How far into a file whose start is damaged to look for a chunk. */
#define MAX_SEARCH_BYTES ((uint64_t)2 * CHUNK_MAX_BYTES)

struct ring_file {
	const char *path;
	struct segment_identity identity;
	size_t index;
};

bool replay_recognizes(const char *path)
{
	char magic[MAGIC_BYTES];
	struct stat file;
	AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, path, 0, &file);

	return fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic &&
	       (memcmp(magic, CAPTURE_MAGIC, sizeof magic) == 0 ||
		memcmp(magic, SEGMENT_MAGIC, sizeof magic) == 0);
}

struct chunk_reader replay_input_reader(const struct replay_input *input)
{
	return (struct chunk_reader){.fd = input->fd, .end = input->bytes, .gaps = input->gaps};
}

int replay_input_fail(const struct replay_input *input, int code, struct error *error)
{
	const char *cause = reader_error_text(code);

	if (code == -EFBIG)
		cause = "it is past the limits of the format, which no ringprof writes";
	return error_set(error, code, "can't read %.300s: %s", input->path, cause);
}

int replay_copy_stream(int fd, size_t other_max_bytes)
{
	FILE *temporary = tmpfile();
	int copy = temporary ? file_duplicate(fileno(temporary)) : -1;
	int result = copy < 0 ? -errno : 0;
	char block[1 << 16];
	size_t total = 0;

	for (ssize_t size; result == 0 && (size = read(fd, block, sizeof block)); total += size) {
		errno = size < 0 ? errno : ENOSPC;
		if (size < 0 || write(copy, block, (size_t)size) != size)
			result = -errno;
		/* An endless stream of something else must not fill the disk. */
		if (total >= MAX(other_max_bytes, MAGIC_BYTES) &&
		    (pread(copy, block, MAGIC_BYTES, 0) != MAGIC_BYTES ||
		     memcmp(block, CAPTURE_MAGIC, MAGIC_BYTES) != 0))
			break;
	}
	if (temporary)
		fclose(temporary);
	close(fd);
	if (result < 0 && copy >= 0)
		close(copy);
	return result < 0 ? result : copy;
}

static int open_input(struct replay_input *input)
{
	struct stat file;

	input->fd = strcmp(input->path, "-") == 0
			    ? file_duplicate(STDIN_FILENO)
			    : open(input->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (input->fd < 0 || fstat(input->fd, &file) < 0)
		return -errno;
	if (!S_ISREG(file.st_mode))
		input->fd = replay_copy_stream(input->fd, 0);
	if (input->fd < 0)
		return input->fd;
	input->bytes = (uint64_t)lseek(input->fd, 0, SEEK_END);
	return 0;
}

static int check_kind(const struct replay_input *input, const char *start, struct error *error)
{
	struct chunk_reader reader = {.fd = input->fd, .end = MIN(input->bytes, MAX_SEARCH_BYTES)};
	const char *cause = "it is neither a capture (.rcap) nor a ring (.ring)";

	if (memcmp(start, CAPTURE_MAGIC, MAGIC_BYTES) == 0)
		return 0;

	int found = chunk_reader_next(&reader);
	chunk_reader_fini(&reader);
	if (found > 0)
		return 0;
	if (input->bytes == 0)
		cause = "it is empty";
	else if (memcmp(start, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0)
		cause = "it is gzipped, as a pprof file is, and not a capture (.rcap) or a ring "
			"(.ring)";
	return error_set(error, -EILSEQ, "can't read %.300s: %s", input->path, cause);
}

/* Counts the samples that are missing between the last whole chunk and this one. */
static void note_samples(struct replay_input *input, const struct chunk_header *header,
			 struct chunk_header *last)
{
	uint64_t expected = header->dictionary == last->dictionary
				    ? (uint64_t)last->samples_before + last->samples
				    : 0;

	if (header->samples_before > expected)
		input->damage.samples += header->samples_before - expected;
	input->start_ns = MIN(input->start_ns, header->start_ns);
	input->end_ns = MAX(input->end_ns, header->start_ns + header->span_ns);
	*last = *header;
}

static void report_damage(const struct replay_input *input, const struct chunk_reader *reader,
			  bool at_end)
{
	uint64_t size = reader->skipped_bytes;
	uint64_t end =
		at_end ? reader->offset
		       : reader->offset - sizeof reader->header - reader->header.packed_bytes;
	char when[64] = "before its first whole samples";

	if (input->end_ns)
		snprintf(when, sizeof when, "%.1f s into the recording",
			 (double)(input->end_ns - input->start_ns) / 1e9);
	log_message(LOG_WARNING,
		    "%s is %s: lost %" PRIu64 " bytes of samples or names from offset %" PRIu64
		    ", %s",
		    input->path, at_end ? "cut short, or damaged at its end" : "damaged", size,
		    end - size, when);
}

static int read_names(struct replay_input *input, struct chunk_reader *reader,
		      struct stored_names *names)
{
	struct cursor payload;
	int result = chunk_reader_unpack(reader, &payload);

	if (result == 0)
		result = stored_names_read(names, &reader->header, &payload);
	if (result != -EBADMSG)
		return result;
	log_message(LOG_WARNING, "%s is damaged: a chunk of names is malformed", input->path);
	input->damage.bytes += reader->header.packed_bytes;
	return 0;
}

static int scan_input(struct replay_input *input, struct stored_names *names, struct error *error)
{
	struct chunk_reader reader = replay_input_reader(input);
	struct chunk_header last = {0};
	uint64_t unknown_chunks = 0;
	int result;

	input->start_ns = UINT64_MAX;
	while ((result = chunk_reader_next(&reader)) >= 0) {
		if (reader.skipped_bytes)
			report_damage(input, &reader, result == 0);
		input->damage.bytes += reader.skipped_bytes;
		if (result == 0)
			break;
		input->chunks++;
		input->has_spans |= reader.header.kind == CHUNK_SPANS;
		unknown_chunks += reader.header.kind > CHUNK_NAMES &&
				  reader.header.kind != CHUNK_SPANS &&
				  !event_chunk_holds(reader.header.kind);
		if (reader.header.kind == CHUNK_SAMPLES)
			note_samples(input, &reader.header, &last);
		if (reader.header.kind == CHUNK_NAMES &&
		    (result = read_names(input, &reader, names)) < 0)
			break;
	}
	input->damage.cut_short |= reader.skipped_bytes > 0;
	chunk_reader_fini(&reader);
	if (unknown_chunks)
		log_message(LOG_WARNING,
			    "%s has %" PRIu64 " chunks from a newer ringprof, which are skipped",
			    input->path, unknown_chunks);
	if (input->damage.samples)
		log_message(LOG_WARNING, "%s lacks at least %" PRIu64 " samples that it once held",
			    input->path, input->damage.samples);
	if (result == 0 && input->chunks == 0)
		result = -ENODATA;
	return result < 0 ? replay_input_fail(input, result, error) : 0;
}

static int compare_rings(const void *left, const void *right)
{
	const struct ring_file *a = left, *b = right;

	if (a->identity.start_time_ns != b->identity.start_time_ns)
		return a->identity.start_time_ns < b->identity.start_time_ns ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

/* Whether the process of the first ring went on to make one of the others, after an exec. */
static bool has_successor(const struct ring_file *rings, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (rings[i].identity.flags & SEGMENT_FROM_EXEC &&
		    exec_chain_follows(&rings->identity, &rings[i].identity))
			return true;
	return false;
}

static int write_ring(const char *path, bool has_successor, struct exec_chains *chains,
		      struct capture_writer *writer, struct replay_damage *damage)
{
	char resolved[PATH_MAX];
	struct ring_copy *copy;

	if (!realpath(path, resolved))
		return -errno;

	int result = ring_copy_open(AT_FDCWD, resolved, RING_FROM_FILE, &copy);
	if (result < 0)
		return result;
	result = ring_copy_write(copy, has_successor, chains, writer);
	if (result < 0) {
		log_message(LOG_WARNING, "%s: %s; the samples past that place are lost", path,
			    reader_error_text(result));
		damage->cut_short = true;
	}
	ring_copy_free(copy);
	return 0;
}

static int convert_rings(struct replay_input *input, struct ring_file *rings, size_t count,
			 struct error *error)
{
	struct symbolizer *symbolizer = symbolizer_new_for_rings();
	struct capture_writer writer = {.symbolizer = symbolizer};
	struct exec_chains chains = {0};

	*input = (struct replay_input){.path = rings[0].path,
				       .fd = memfd_create("rings", MFD_CLOEXEC),
				       .version = SEGMENT_VERSION,
				       .is_ring = true};

	int result = input->fd < 0 ? -errno : capture_writer_attach(&writer, input->fd);
	qsort(rings, count, sizeof *rings, compare_rings);
	for (size_t i = 0; i < count && result == 0; i++) {
		input->path = rings[i].path;
		result = write_ring(rings[i].path, has_successor(rings + i, count - i), &chains,
				    &writer, &input->damage);
	}
	exec_chains_fini(&chains);

	int written = capture_writer_finish(&writer);
	symbolizer_free(symbolizer);
	if (result < 0 || written < 0)
		return replay_input_fail(input, result < 0 ? result : written, error);
	input->bytes = (uint64_t)lseek(input->fd, 0, SEEK_END);
	return 0;
}

/* By time, so that the order of the arguments changes nothing. */
static int compare_inputs(const void *left, const void *right)
{
	const struct replay_input *a = left, *b = right;

	if (a->is_ring != b->is_ring)
		return a->is_ring - b->is_ring;
	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns ? -1 : 1;
	return strcmp(a->path, b->path);
}

/* Adds the file to `inputs`, or to `rings`. */
static int add_path(struct replay_inputs *inputs, const char *path, struct ring_file *rings,
		    size_t *ring_count, struct error *error)
{
	struct replay_input *input = &inputs->items[inputs->count++];
	struct segment_header start = {0};

	*input = (struct replay_input){.path = path, .version = CAPTURE_VERSION};

	int result = open_input(input);
	if (result == 0 && pread(input->fd, &start, sizeof start, 0) < 0)
		result = -errno;
	if (result < 0)
		return replay_input_fail(input, result, error);
	if (memcmp(start.magic, SEGMENT_MAGIC, MAGIC_BYTES) != 0)
		return check_kind(input, start.magic, error);
	if (!replay_recognizes(path))
		return error_set(error, -ESPIPE,
				 "can't read %.300s: a ring must be a file, not a stream", path);
	rings[*ring_count] = (struct ring_file){path, start.identity, *ring_count};
	++*ring_count;
	close(input->fd);
	inputs->count--;
	return 0;
}

int replay_inputs_open(struct replay_inputs *inputs, char *const *paths, size_t count,
		       struct error *error)
{
	struct ring_file *rings = memory_zeroed(count, sizeof *rings);
	size_t ring_count = 0;
	int result = 0;

	*inputs = (struct replay_inputs){.items = memory_zeroed(count, sizeof *inputs->items),
					 .start_ns = UINT64_MAX};
	for (size_t i = 0; i < count && result == 0; i++)
		result = add_path(inputs, paths[i], rings, &ring_count, error);
	if (result == 0 && ring_count)
		result = convert_rings(&inputs->items[inputs->count++], rings, ring_count, error);
	free(rings);

	for (size_t i = 0; i < inputs->count && result == 0; i++) {
		struct replay_input *input = &inputs->items[i];

		input->gaps = memory_zeroed(1, sizeof *input->gaps);
		result = scan_input(input, &inputs->names, error);
		inputs->bytes += input->bytes;
		inputs->has_spans |= input->has_spans;
		inputs->start_ns = MIN(inputs->start_ns, input->start_ns);
		inputs->end_ns = MAX(inputs->end_ns, input->end_ns);
	}
	qsort(inputs->items, inputs->count, sizeof *inputs->items, compare_inputs);
	return result;
}

void replay_inputs_fini(struct replay_inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++) {
		struct replay_input *input = &inputs->items[i];

		file_close(&input->fd);
		if (input->gaps)
			free(input->gaps->items);
		free(input->gaps);
	}
	free(inputs->items);
	stored_names_fini(&inputs->names);
	*inputs = (struct replay_inputs){0};
}
