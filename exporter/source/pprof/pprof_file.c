#include "exporter/source/pprof/pprof_file.h"
#include "exporter/base/buffer.h"
#include "shm/settings/text.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#define BY_PPROF "go tool pprof -proto PROGRAM FILE > out.pb.gz"
/* pprof can't read jemalloc's dumps, but it can read gperftools', which have the same figures. */
#define BY_AWK_AND_PPROF                                                                           \
	"awk 'NR == 1 { print \"heap profile: 0: 0 [0: 0] @\", $0 } /^@/ { at = $0 } "             \
	"$1 == \"t*:\" && at { $1 = \"\"; print $0, at } /^MAPPED/ { rest = 1 } rest' FILE > "     \
	"out.heap && go tool pprof -proto PROGRAM out.heap > out.pb.gz"
#define START(text) text, sizeof(text) - 1

static const struct other_format {
	const char *start;
	size_t start_bytes;
	const char *description;
	const char *conversion;
} formats[] = {
	{START("heap profile:"), "a heap profile in pprof's older text format", BY_PPROF},
	{START("--- heapz"), "a heap profile in pprof's older text format", BY_PPROF},
	{START("--- contention"), "a contention profile in pprof's older text format", BY_PPROF},
	{START("--- mutex"), "a contention profile in pprof's older text format", BY_PPROF},
	{START("--- threadz"), "a thread profile in pprof's older text format", BY_PPROF},
	/* The words 0 and 3, of 64 and 32 bits, in both byte orders. */
	{START("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"), "a CPU profile of gperftools", BY_PPROF},
	{START("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\3"), "a CPU profile of gperftools", BY_PPROF},
	{START("\0\0\0\0\3\0\0\0"), "a CPU profile of gperftools", BY_PPROF},
	{START("\0\0\0\0\0\0\0\3"), "a CPU profile of gperftools", BY_PPROF},
	{START("heap_v2/"), "a heap dump of jemalloc", BY_AWK_AND_PPROF},
	{START("PERFILE2"), "a recording of perf",
	 "go tool pprof -proto FILE > out.pb.gz, which needs perf_to_profile"},
	{START("FLR\0"), "a Java Flight Recorder file",
	 "jfrconv -o pprof FILE out.pprof, which comes with async-profiler"},
};

static const struct other_format go_counts = {.description = "one of Go's profiles as text",
					      .conversion = BY_PPROF};

/* Such as "goroutine profile: total 12". Programs can add profiles of any name. */
static bool is_go_count(const struct buffer *bytes)
{
	char start[256];

	snprintf(start, sizeof start, "%.*s", (int)MIN(bytes->size, sizeof start - 1),
		 (const char *)bytes->bytes);
	return text_starts_with(start + strcspn(start, TEXT_BLANKS), " profile: total ");
}

/* Fails for a profile that is easily taken for a pprof file, and says how to convert it. */
static int refuse_other_formats(const struct buffer *bytes, struct error *error)
{
	const struct other_format *found = is_go_count(bytes) ? &go_counts : NULL;

	for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
		if (bytes->size >= formats[i].start_bytes &&
		    memcmp(bytes->bytes, formats[i].start, formats[i].start_bytes) == 0)
			found = &formats[i];
	if (!found)
		return 0;
	return error_set(error, -EBADMSG, "it is %s. Convert it with: %s", found->description,
			 found->conversion);
}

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
		result = refuse_other_formats(&bytes, error);
	if (result == 0)
		result = parse(&bytes, out, error);
	buffer_fini(&bytes);
	return result;
}
