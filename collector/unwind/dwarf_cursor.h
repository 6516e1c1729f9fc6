/* Reads DWARF's encodings within bounds. After a failure every read gives 0. Safe in a handler. */
#ifndef COLLECTOR_UNWIND_DWARF_CURSOR_H
#define COLLECTOR_UNWIND_DWARF_CURSOR_H

#include "collector/unwind/memory_view.h"

struct dwarf_cursor {
	struct memory_view *view;
	uintptr_t at;
	uintptr_t end;
	bool failed;
};

/* How .eh_frame stores a pointer: a format in the low bits, and what it is relative to above. */
enum pointer_encoding {
	POINTER_NATIVE = 0x00,
	POINTER_ULEB = 0x01,
	POINTER_U16 = 0x02,
	POINTER_U32 = 0x03,
	POINTER_U64 = 0x04,
	POINTER_SLEB = 0x09,
	POINTER_S16 = 0x0a,
	POINTER_S32 = 0x0b,
	POINTER_S64 = 0x0c,
	POINTER_FORMAT_MASK = 0x0f,
	POINTER_FROM_HERE = 0x10,
	POINTER_FROM_HEADER = 0x30,
};

static inline bool cursor_has_more(const struct dwarf_cursor *cursor)
{
	return !cursor->failed && cursor->at < cursor->end;
}

void cursor_skip(struct dwarf_cursor *cursor, uint64_t size);
/* `size` is 1, 2, 4 or 8. */
uint64_t cursor_unsigned(struct dwarf_cursor *cursor, size_t size);
int64_t cursor_signed(struct dwarf_cursor *cursor, size_t size);
uint64_t cursor_uleb(struct dwarf_cursor *cursor);
int64_t cursor_sleb(struct dwarf_cursor *cursor);
/* Reads a pointer that is absolute, or relative to its own address. Other encodings fail. */
uint64_t cursor_pointer(struct dwarf_cursor *cursor, uint8_t encoding);

#endif
