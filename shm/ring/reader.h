/*
 * Reads a segment, running or ended. Trusts none of its bytes, nor its size: a file that
 * shrinks under the mapping gives -EIO, for which the first open installs a SIGBUS handler.
 * One thread at a time may use a reader.
 */
#ifndef SHM_RING_READER_H
#define SHM_RING_READER_H

#include "shm/ring/ring_request.h"

#include <stdbool.h>

struct segment_reader;

/* A place in one lane. All zeros is its beginning. Plain data, fit for a checkpoint. */
struct lane_cursor {
	uint64_t position;
	uint64_t records;
	uint64_t weight;
};

struct reader_status {
	uint32_t lanes;
	uint32_t modules; /* numbers below this may be in use */
	enum segment_state state;
	uint32_t threads;
	uint32_t exit_status;
	uint32_t notices;
	struct ring_request waiting_request; /* all zeros when there is none */
	uint64_t period_ns;                  /* never 0 */
	uint64_t cpu_base_ns;
	uint64_t cpu_seen_ns;
	uint64_t waits_confirmed_ns;
	uint64_t counters[SEGMENT_COUNTER_SLOTS];
};

struct reader_module {
	struct module_entry entry;
	char path[MODULE_PATH_BYTES + 1];
};

/* Private, checked copies, valid during the callback. */
struct reader_record {
	struct record_header header;
	const uint64_t *frames;
	const uint8_t *tags;
};

struct reader_sink {
	/* Returns 0, or -errno to stop the drain with this record still unread. */
	int (*record)(void *context, const struct reader_record *record);
	/* Records that were overwritten before they could be read. */
	void (*missed)(void *context, uint64_t records, uint64_t weight);
	void *context;
};

/* `fd` is borrowed for the call. -EILSEQ: not a ring. -EPROTONOSUPPORT: from a newer release.
 * -ENODATA: cut short. -EBADMSG: damaged. */
int reader_open(int fd, struct segment_reader **out);
void reader_close(struct segment_reader *reader);
/* A description of an error that any function here returned. */
const char *reader_error_text(int error);

/* Whether the host of the ring open as `fd` still has it mapped. Check this before draining: if the
 * host was gone by then, the drain gets its last record. */
bool reader_host_alive(int fd);

const struct segment_identity *reader_identity(const struct segment_reader *reader);
const struct segment_geometry *reader_geometry(const struct segment_reader *reader);
int reader_status(struct segment_reader *reader, struct reader_status *status);
/* -ENOENT until the entry is published. That happens before any record refers to it. */
int reader_module(struct segment_reader *reader, uint32_t number, struct reader_module *module);

/* `lane` must be below the status's `lanes`. Returns an enum record_type, perhaps from a later
 * release, or -errno. */
int reader_lane_type(struct segment_reader *reader, uint32_t lane);
/* Delivers, in order, the records that the lane held at the call, and moves the cursor past them.
 * Every record that was ever published is either delivered or counted as missed, exactly once. */
int reader_drain(struct segment_reader *reader, uint32_t lane, struct lane_cursor *cursor,
		 const struct reader_sink *sink);

/* Copies whole, aligned words out of the file, from front to back. -EBADMSG outside it. */
int reader_copy(struct segment_reader *reader, uint64_t offset, void *out, size_t size);

/* Takes the lanes' pages out of this process's resident set. They come back when read. */
void reader_release_pages(struct segment_reader *reader);

#endif
