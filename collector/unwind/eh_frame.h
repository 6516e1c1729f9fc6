/* Finds a function's unwind program in a module's .eh_frame. Trusts no byte. Safe in a handler. */
#ifndef COLLECTOR_UNWIND_EH_FRAME_H
#define COLLECTOR_UNWIND_EH_FRAME_H

#include "collector/unwind/dwarf_cursor.h"

/* One function's frame description entry (FDE), merged with its common information entry (CIE). */
struct frame_description {
	uint64_t code_start;
	uint64_t code_bytes;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_register;
	uint8_t pointer_encoding;
	bool is_signal_frame;
	struct dwarf_cursor common_program;
	struct dwarf_cursor program;
};

/* The sorted table in .eh_frame_hdr: pairs of 32-bit offsets from the header, code then FDE. */
struct eh_frame_table {
	uintptr_t start;
	uint64_t count;
};

bool eh_frame_read_header(struct memory_view *view, uintptr_t header, struct eh_frame_table *table);
/* False when no FDE covers `address`, or the tables are bad. */
bool eh_frame_find(struct memory_view *view, uintptr_t header, uint64_t address,
		   struct frame_description *description);

#endif
