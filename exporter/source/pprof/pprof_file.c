#include "exporter/source/pprof/pprof_file.h"
#include "exporter/base/buffer.h"
#include "exporter/source/pprof/other_formats.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define STEP_BYTES (1U << 16)
#define ALLOCATION_OVERHEAD_BYTES 16

static int read_all(gzFile file, struct buffer *bytes, struct error *error)
{
	int length;
	int status;

	do {
		length = gzread(file, buffer_extend(bytes, STEP_BYTES), STEP_BYTES);
		bytes->size -= STEP_BYTES - (length > 0 ? (size_t)length : 0);
		if (bytes->size >= (size_t)PPROF_MAX_MIB << 20)
			return error_set(error, -EFBIG, "it holds more than the limit of %d MiB",
					 PPROF_MAX_MIB);
	} while (length > 0);

	int cause = errno;
	gzerror(file, &status);
	if (status == Z_ERRNO)
		return error_set(error, -EIO, "%s", strerror(cause));
	if (status != Z_OK)
		return error_set(error, -EBADMSG, "its gzip data is %s",
				 status == Z_BUF_ERROR ? "cut short" : "damaged");
	return bytes->size ? 0 : error_set(error, -EBADMSG, "it is empty");
}

/* Allocates within a budget, since two bytes of a file can ask for a whole message's struct. */
static void *allocate_within(void *context, size_t size)
{
	size_t *budget = context;

	if (size + ALLOCATION_OVERHEAD_BYTES > *budget) {
		*budget = 0;
		return NULL;
	}
	*budget -= size + ALLOCATION_OVERHEAD_BYTES;
	return malloc(size ? size : 1);
}

static void release(void *context, void *block)
{
	(void)context;
	free(block);
}

static int parse(const struct buffer *bytes, Pprof__Profile **out, struct error *error)
{
	size_t budget = (size_t)PPROF_MAX_MEMORY_MIB << 20;
	ProtobufCAllocator allocator = {allocate_within, release, &budget};

	*out = pprof__profile__unpack(&allocator, bytes->size, bytes->bytes);
	if (*out)
		return 0;
	if (budget == 0)
		return error_set(error, -EFBIG, "it needs more than the limit of %d MiB of memory",
				 PPROF_MAX_MEMORY_MIB);
	return error_set(error, -EBADMSG, "it is not a capture, a ring or a whole pprof profile");
}

int pprof_file_read(const char *path, Pprof__Profile **out, struct error *error)
{
	struct buffer bytes = {0};
	gzFile file = gzopen(path, "rbe");

	if (!file)
		return error_set(error, -ENOENT, "%s", strerror(errno));
	int result = read_all(file, &bytes, error);
	gzclose(file);
	if (result == 0)
		result = other_formats_refuse(&bytes, error);
	if (result == 0)
		result = parse(&bytes, out, error);
	buffer_fini(&bytes);
	return result;
}
