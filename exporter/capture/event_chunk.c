#include "exporter/capture/event_chunk.h"
#include "exporter/base/cleanup.h"
#include "exporter/capture/chunk.h"
#include "exporter/capture/description.h"

#include <sys/param.h>

static void put_memory_figures(struct buffer *out, const struct event *event)
{
	for (unsigned group = 0; group < MEMORY_GROUP_COUNT; group++) {
		const struct memory_figures *figures = &event->figures->groups[group];
		uint64_t known = figures->known & ((UINT64_C(1) << MEMORY_FIGURE_SLOTS) - 1);

		put_number(out, figures->time_ns);
		put_number(out, figures->kind);
		put_number(out, figures->flags);
		put_number(out, known);
		for (; known; known &= known - 1)
			put_number(out, figures->values[__builtin_ctzll(known)]);
	}
}

/* Figures of a later release are skipped. */
static void take_memory_figures(struct cursor *in, uint64_t shift_ns, struct stored_event *out)
{
	for (unsigned group = 0; group < MEMORY_GROUP_COUNT; group++) {
		struct memory_figures *figures = &out->figures.groups[group];
		uint64_t time_ns = take_number(in);

		*figures = (struct memory_figures){.time_ns = time_ns ? time_ns + shift_ns : 0};
		figures->kind = take_below(in, UINT64_C(1) << 32);
		figures->flags = take_below(in, UINT64_C(1) << 32);
		for (uint64_t known = take_number(in); known; known &= known - 1) {
			unsigned figure = (unsigned)__builtin_ctzll(known);
			uint64_t value = take_number(in);

			if (figure < MEMORY_FIGURE_SLOTS)
				figures_set(figures, figure, value);
		}
	}
	out->event.figures = &out->figures;
}

static const struct codec {
	enum event_kind event_kind;
	enum chunk_kind chunk_kind;
	void (*put)(struct buffer *out, const struct event *event);
	void (*take)(struct cursor *in, uint64_t shift_ns, struct stored_event *out);
} codecs[] = {
	{EVENT_MEMORY_FIGURES, CHUNK_MEMORY, put_memory_figures, take_memory_figures},
};

#define CODEC_COUNT (sizeof codecs / sizeof *codecs)

static const struct codec *codec_of_chunk(uint32_t chunk_kind)
{
	for (size_t i = 0; i < CODEC_COUNT; i++)
		if (codecs[i].chunk_kind == chunk_kind)
			return &codecs[i];
	return NULL;
}

unsigned event_chunk_kinds(void)
{
	unsigned kinds = 0;

	for (size_t i = 0; i < CODEC_COUNT; i++)
		kinds |= EVENT_BIT(codecs[i].event_kind);
	return kinds;
}

unsigned event_chunk_holds(uint32_t chunk_kind)
{
	const struct codec *codec = codec_of_chunk(chunk_kind);

	return codec ? EVENT_BIT(codec->event_kind) : 0;
}

static void pack(const struct codec *codec, const struct event *event, struct buffer *out)
{
	AUTO(buffer) process = {0};
	AUTO(buffer) plain = {0};

	describe_process(&process, event->host, 0);
	put_bytes(&plain, process.bytes, process.size);
	codec->put(&plain, event);
	chunk_pack((struct chunk_header){.kind = codec->chunk_kind,
					 .start_ns = MIN(event->time_ns, INT64_MAX)},
		   &plain, out);
}

void event_chunk_pack(const struct event *event, struct buffer *out)
{
	for (size_t i = 0; i < CODEC_COUNT; i++)
		if (codecs[i].event_kind == event->kind)
			pack(&codecs[i], event, out);
}

bool event_chunk_read(const struct chunk_header *header, struct cursor *payload, uint64_t shift_ns,
		      struct stored_event *out)
{
	const struct codec *codec = codec_of_chunk(header->kind);
	size_t size;
	const uint8_t *process = take_bytes(payload, DESCRIPTION_MAX_BYTES, &size);

	if (!codec)
		return false;
	out->host = (struct host){.identity = &out->identity};
	out->event = (struct event){.kind = codec->event_kind,
				    .host = &out->host,
				    .since_ns = header->start_ns + shift_ns,
				    .time_ns = header->start_ns + shift_ns};
	codec->take(payload, shift_ns, out);
	return !payload->bad &&
	       process_from_description(process, size, &out->identity, &out->host.period_ns);
}
