#include "exporter/capture/event_chunk.h"
#include "exporter/capture/chunk.h"
#include "exporter/capture/description.h"

#include <sys/param.h>

static void put_figures(struct buffer *out, const struct memory_figures *figures)
{
	uint64_t known = figures->known & ((UINT64_C(1) << MEMORY_FIGURE_SLOTS) - 1);

	put_number(out, figures->time_ns);
	put_number(out, figures->kind);
	put_number(out, figures->flags);
	put_number(out, known);
	for (; known; known &= known - 1)
		put_number(out, figures->values[__builtin_ctzll(known)]);
}

void memory_chunk_pack(const struct segment_identity *identity,
		       const struct memory_reading *reading, struct buffer *out)
{
	struct chunk_header header = {.kind = CHUNK_MEMORY,
				      .start_ns = MIN(reading_time_ns(reading), INT64_MAX)};
	struct buffer process = {0};
	struct buffer plain = {0};

	describe_process(&process, identity, 0);
	put_bytes(&plain, process.bytes, process.size);
	for (unsigned group = 0; group < MEMORY_GROUP_COUNT; group++)
		put_figures(&plain, &reading->groups[group]);
	chunk_pack(header, &plain, out);
	buffer_fini(&process);
	buffer_fini(&plain);
}

static void take_figures(struct cursor *in, struct memory_figures *figures)
{
	*figures = (struct memory_figures){.time_ns = take_number(in)};
	figures->kind = take_below(in, UINT64_C(1) << 32);
	figures->flags = take_below(in, UINT64_C(1) << 32);
	for (uint64_t known = take_number(in); known; known &= known - 1) {
		unsigned figure = (unsigned)__builtin_ctzll(known);
		uint64_t value = take_number(in);

		if (figure < MEMORY_FIGURE_SLOTS)
			figures_set(figures, figure, value);
	}
}

bool memory_chunk_read(struct cursor *payload, struct segment_identity *identity,
		       struct memory_reading *reading)
{
	size_t size;
	const uint8_t *process = take_bytes(payload, DESCRIPTION_MAX_BYTES, &size);

	for (unsigned group = 0; group < MEMORY_GROUP_COUNT; group++)
		take_figures(payload, &reading->groups[group]);
	return !payload->bad && process_from_description(process, size, identity, &(uint64_t){0});
}
