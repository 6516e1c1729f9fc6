/*
 * The name tables: the names of an interpreter's functions, which its frames refer to by id.
 *
 * An id is an epoch and a slot. Epochs alternate between two tables, and an epoch ends when its
 * table is full, so a name stays readable for a whole epoch after its last use. A reader accepts an
 * entry only if it has the id asked for and its checksum matches, which covers every race with a
 * writer.
 */
#ifndef SHM_RING_NAMES_LAYOUT_H
#define SHM_RING_NAMES_LAYOUT_H

#include "shm/ring/layout.h"

#define NAME_SLOT_BITS 14
#define NAME_SLOTS (1U << NAME_SLOT_BITS)
#define NAME_TEXT_BYTES (1408U * 1024)
#define NAME_MAX_FUNCTION_BYTES 512
#define NAME_MAX_FILE_BYTES 1024

/* The module number of an interpreter's frame. Its address is an id's low bits, then a line. */
#define FRAME_MODULE_NAMED SEGMENT_MAX_MODULES
#define FRAME_LINE_BITS 22
#define FRAME_NAME_MASK ((1U << (FRAME_ADDRESS_BITS - FRAME_LINE_BITS)) - 1)

/* Followed by the function's name, the file's, and padding to 8 bytes. */
struct name_entry {
	uint32_t checksum; /* FNV-1a of all that follows it, without the padding */
	uint32_t id;       /* the bits of FRAME_NAME_MASK */
	uint32_t first_line;
	uint16_t function_bytes;
	uint16_t file_bytes;
};

struct name_table {
	_Atomic uint64_t slots[NAME_SLOTS]; /* offsets in `text` */
	uint8_t text[NAME_TEXT_BYTES];
};

/* Any bytes, without a NUL at their end. */
struct name_text {
	const char *function;
	size_t function_bytes;
	const char *file;
	size_t file_bytes;
	uint32_t first_line;
};

/* A line of 0 is unknown, as is one that does not fit. */
static inline uint64_t name_frame(uint32_t id, uint32_t line)
{
	return frame_make(FRAME_MODULE_NAMED,
			  (uint64_t)id << FRAME_LINE_BITS | (line >> FRAME_LINE_BITS ? 0 : line));
}

static inline uint32_t name_checksum(const struct name_entry *entry, const char *function,
				     const char *file)
{
	const void *parts[] = {&entry->id, function, file};
	const size_t sizes[] = {sizeof *entry - offsetof(struct name_entry, id),
				entry->function_bytes, entry->file_bytes};
	uint32_t sum = 2166136261U;

	for (size_t part = 0; part < 3; part++)
		for (size_t i = 0; i < sizes[part]; i++)
			sum = (sum ^ ((const uint8_t *)parts[part])[i]) * 16777619U;
	return sum;
}

_Static_assert(sizeof(struct name_table) % 65536 == 0, "each table begins a page");

#endif
