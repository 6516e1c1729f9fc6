/*
 * Writes the packets of a Perfetto trace, all in one sequence. It interns names and stacks, each in
 * a packet before the first that refers to it.
 */
#ifndef EXPORTER_OUTPUT_FORMATS_PERFETTO_WRITER_H
#define EXPORTER_OUTPUT_FORMATS_PERFETTO_WRITER_H

#include "exporter/base/buffer.h"
#include "exporter/model/function_names.h"
#include "proto/perfetto.pb-c.h"

/* Sets an optional field that is no pointer. */
#define PROTO_SET(message, field, value) ((message).has_##field = true, (message).field = (value))

struct perfetto_writer;

/* Both are borrowed. `start_ns` is at or before all times, which are on CLOCK_REALTIME. */
struct perfetto_writer *perfetto_writer_new(const struct function_names *names, uint64_t start_ns,
					    struct buffer *out);
void perfetto_writer_free(struct perfetto_writer *writer);

/* Gives the track its id, and returns that. A `parent_id` of 0 is none. */
uint64_t perfetto_write_track(struct perfetto_writer *writer, uint64_t parent_id,
			      Perfetto__Track *track);

/* What a slice or an instant shows. All text must be valid UTF-8. */
struct perfetto_mark {
	const char *name;
	uint64_t stack_id; /* or 0 */
	const struct perfetto_argument {
		const char *name;
		const char *value;
	} * arguments;
	size_t argument_count;
};

void perfetto_write_begin(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns,
			  const struct perfetto_mark *mark);
void perfetto_write_end(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns);
void perfetto_write_instant(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns,
			    const struct perfetto_mark *mark);
void perfetto_write_counter(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns,
			    int64_t value);
void perfetto_write_sample(struct perfetto_writer *writer, uint64_t time_ns,
			   Perfetto__Sample *sample);

/* Returns the id of the stack of one of the profile's samples. */
uint64_t perfetto_intern_stack(struct perfetto_writer *writer, uint32_t sample);

#endif
