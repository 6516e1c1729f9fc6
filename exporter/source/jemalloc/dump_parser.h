/* Parses jemalloc's heap_v2 text as it comes, in fixed memory, and unbiases its figures. */
#ifndef EXPORTER_SOURCE_JEMALLOC_DUMP_PARSER_H
#define EXPORTER_SOURCE_JEMALLOC_DUMP_PARSER_H

#include "exporter/model/measure.h"
#include "shm/ring/layout.h"

#include <stdbool.h>

/* A longer stack is cut. The buffer for a line has room for this many addresses. */
#define DUMP_MAX_FRAMES SEGMENT_MAX_DEPTH
#define DUMP_LINE_BYTES (DUMP_MAX_FRAMES * sizeof " 0x0123456789abcdef")
/* An estimate past this is damage. Sums of a dump's worth of them stay far from overflow. */
#define DUMP_MAX_ESTIMATE (UINT64_C(1) << 56)

/* Estimates of what the program did, not the sampled figures. */
struct dump_counts {
	struct profile_values live;
	struct profile_values allocated; /* zeros without prof_accum */
};

/* Valid during the callback. */
struct dump_stack {
	uint64_t addresses[DUMP_MAX_FRAMES]; /* return addresses, leaf first */
	size_t count;
	bool is_cut;
	struct dump_counts counts;
};

/* Set the first two, and the rest to zeros. */
struct dump_parser {
	void (*take)(void *context, const struct dump_stack *stack);
	void *context;

	uint64_t interval_bytes;  /* the mean distance between samples */
	struct dump_counts total; /* as the dump's head gives it */
	uint64_t line_number;     /* of the line at fault, after an error */

	enum {
		DUMP_AT_START,
		DUMP_BEFORE_TOTAL,
		DUMP_BETWEEN_STACKS,
		DUMP_BEFORE_COUNTS,
		DUMP_AT_END,
		DUMP_FAILED,
	} state;
	struct dump_stack stack;
	size_t length;
	char line[DUMP_LINE_BYTES];
};

/* Fails with -EBADMSG, and so does every later call. The callback has had the stacks before the
 * fault. */
int dump_parser_feed(struct dump_parser *parser, const char *bytes, size_t size);
/* After the last bytes. -ENODATA when they end within a line or a stack, which is then dropped. */
int dump_parser_finish(const struct dump_parser *parser);

#endif
