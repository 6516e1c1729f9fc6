/*
 * Reads arbitrary bytes as a capture: as they are, and wrapped in chunks with valid checksums,
 * which the fuzzer could never guess.
 */
#include "exporter/capture/event_chunk.h"
#include "exporter/capture/sample_decoder.h"
#include "exporter/capture/span_decoder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_samples(struct sample_decoder *decoder, const struct stored_names *names)
{
	struct symbol_line lines[NAME_MAX_LINES];
	size_t line_count;
	int result;

	for (const struct decoded_event *decoded;
	     (decoded = sample_decoder_next(decoder, &result));) {
		const struct event *event = &decoded->event;
		const struct event_stack *stack =
			event->kind == EVENT_SAMPLE ? event_stack(event) : &(struct event_stack){0};

		if (stack->depth > SEGMENT_MAX_DEPTH || event->weight > event->size.weight ||
		    event->since_ns > event->time_ns || event->type >= PROFILE_TYPE_COUNT ||
		    strlen(event->host->identity->app) >= SEGMENT_APP_BYTES)
			abort();
		for (size_t i = 0; i < stack->depth; i++) {
			const struct module *module = module_table_get(
				event->host->modules, frame_module(stack->frames[i]));

			if (module)
				stored_names_find(names, module, frame_address(stack->frames[i]),
						  lines, &line_count);
		}
	}
}

static void read_file(const struct buffer *file)
{
	struct chunk_reader reader = {.fd = memfd_create("capture", 0), .end = file->size};
	struct stored_names names = {0};
	struct sample_decoder *decoder = sample_decoder_new(&names);
	struct cursor payload;

	if (write(reader.fd, file->bytes, file->size) != (ssize_t)file->size)
		abort();
	while (chunk_reader_next(&reader) > 0) {
		if (chunk_reader_unpack(&reader, &payload) < 0)
			continue;
		if (reader.header.kind == CHUNK_NAMES) {
			stored_names_read(&names, &reader.header, &payload);
		} else {
			sample_decoder_open(decoder, &reader.header, payload);
			read_samples(decoder, &names);
		}
	}
	sample_decoder_free(decoder);
	stored_names_fini(&names);
	chunk_reader_fini(&reader);
	close(reader.fd);
}

static void check_span(void *unused, const struct event *event)
{
	(void)unused;
	if (event->since_ns > event->time_ns || event->size.records == 0 ||
	    strlen(event->host->identity->app) >= SEGMENT_APP_BYTES)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer file = {0};
	struct buffer plain = {0};

	event_chunk_read(&(struct chunk_header){.kind = CHUNK_MEMORY},
			 &(struct cursor){data, data + size, false}, 0, &(struct stored_event){0});
	span_decode(&(struct chunk_header){.start_ns = UINT32_MAX},
		    (struct cursor){data, data + size, false}, check_span, NULL);
	/* Each chunk is a byte of kind and dictionary, a byte of size, and its operations. */
	for (size_t at = 0; at + 2 < size; at += 2 + data[at + 1]) {
		size_t left = size - at - 2;
		struct chunk_header header = {.kind = data[at] & 1 ? CHUNK_NAMES : CHUNK_SAMPLES,
					      .dictionary = data[at] >> 1 & 1,
					      .span_ns = UINT32_MAX};

		plain.size = 0;
		memset(buffer_extend(&plain, TABLE_COUNT), 1, TABLE_COUNT);
		buffer_append(&plain, data + at + 2, data[at + 1] < left ? data[at + 1] : left);
		chunk_pack(header, &plain, &file);
	}
	if (file.size && size % 4 == 0)
		file.bytes[data[size - 1] % file.size] ^= data[size - 2];
	if (size)
		buffer_append(&file, data, size);
	read_file(&file);
	buffer_fini(&plain);
	buffer_fini(&file);
	return 0;
}
