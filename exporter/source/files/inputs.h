/* The files of a replay, after a first pass over them for names, times and damage. */
#ifndef EXPORTER_SOURCE_FILES_INPUTS_H
#define EXPORTER_SOURCE_FILES_INPUTS_H

#include "exporter/capture/chunk.h"
#include "exporter/capture/stored_names.h"
#include "shm/base/error.h"

struct replay_damage {
	uint64_t bytes;   /* that are in no whole chunk */
	uint64_t samples; /* known to have been in those */
	bool cut_short;
};

/* A capture, or all the rings recorded into one in memory. A replay reads its input several times
 * and in the order of time, which a ring that its host still writes to would not allow. */
struct replay_input {
	const char *path; /* borrowed */
	int fd;
	uint64_t bytes;
	uint32_t version;
	bool is_ring;
	bool has_spans;
	uint64_t chunks;
	uint64_t start_ns; /* UINT64_MAX and 0 without events */
	uint64_t end_ns;
	struct replay_damage damage;
	struct chunk_gaps *gaps;
};

struct replay_inputs {
	struct replay_input *items; /* captures by their start, then rings */
	size_t count;
	uint64_t bytes;
	uint64_t start_ns;
	uint64_t end_ns;
	bool has_spans;
	struct stored_names names;
};

/* Whether the file starts like a capture or a ring, of any version. */
bool replay_recognizes(const char *path);
/* Every file is read more than once, which a pipe does not allow. Takes `fd`, and returns that of a
 * temporary copy. A stream that is no capture is cut a little past `other_max_bytes`. */
int replay_copy_stream(int fd, size_t other_max_bytes);

/* Logs damage. On failure `error` names the file and the cause. Either way, call fini. */
int replay_inputs_open(struct replay_inputs *inputs, char *const *paths, size_t count,
		       struct error *error);
void replay_inputs_fini(struct replay_inputs *inputs);

/* For one pass over the file. Call chunk_reader_fini. */
struct chunk_reader replay_input_reader(const struct replay_input *input);
/* Puts an error of reading a capture into words, and returns it. */
int replay_input_fail(const struct replay_input *input, int code, struct error *error);

#endif
