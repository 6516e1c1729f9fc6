#include "exporter/source/pprof/other_formats.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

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

int other_formats_refuse(const struct buffer *bytes, struct error *error)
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
