/* A ring with its writer and a reader, and records whose every byte can be checked. */
#ifndef TESTS_UNIT_SHM_RING_H
#define TESTS_UNIT_SHM_RING_H

#include "shm/ring/reader.h"
#include "shm/ring/writer.h"

#include <limits.h>
#include <sys/types.h>

#define SMALL_LANE_BYTES (2 * RECORD_MAX_BYTES)
#define RING_MAX_LANES 16
/* More than fit in a small lane. */
#define RECORDS_PER_LAP 200

struct totals {
	uint64_t records;
	uint64_t weight;
};

/* What one reader has read and missed so far. */
struct tally {
	struct lane_cursor cursors[RING_MAX_LANES];
	struct totals read;
	struct totals missed;
	uint64_t torn;
	uint64_t newest; /* the highest record number */
};

struct ring {
	char folder[PATH_MAX / 2];
	char path[PATH_MAX];
	struct segment_identity identity;
	struct writer_config config;
	struct segment_writer writer;
	uint32_t rotation;
	struct totals written; /* by ring_write, dropped records too */
	int fd;
	struct segment_reader *reader;
	struct tally tally;
};

/* Each test runs in a process of its own. */
extern struct ring ring;
/* Called at every writer_point, when set. */
extern void (*ring_point_hook)(enum writer_point point);

/* A suite's .init and .fini. The default is one small lane. */
void ring_set_up(void);
void ring_tear_down(void);
void ring_use_folder(const char *folder);
void ring_use_lanes(uint32_t lanes);
void ring_open_reader(void);
/* Creates the segment from ring.config, and opens the reader. */
void ring_create(void);

/* The record's size and content follow from `number`. Safe in any thread or child. */
int record_append(uint64_t number, uint32_t *rotation);
uint64_t record_weight(uint64_t number);
/* Appends the next `count` records, and expects none to be dropped. */
void ring_write(uint64_t count);

struct reader_sink tally_sink(struct tally *tally);
/* Drains every lane. Returns the first error. */
int tally_drain(struct tally *tally, struct segment_reader *reader);
/* Drains, then asserts that nothing is torn, and that written = read + missed + dropped. */
void ring_expect_balance(void);

/* A child that dies with the test. It can't use Criterion's assertions. */
pid_t fork_child(void);
int wait_for_child(pid_t child, int options);

#endif
