#include "collector/unwind/dwarf_cursor.h"

void cursor_skip(struct dwarf_cursor *cursor, uint64_t size)
{
	if (cursor->at > cursor->end || size > cursor->end - cursor->at)
		cursor->failed = true;
	else
		cursor->at += size;
}

uint64_t cursor_unsigned(struct dwarf_cursor *cursor, size_t size)
{
	uintptr_t address = cursor->at;
	uint64_t value = 0;

	cursor_skip(cursor, size);
	if (cursor->failed || !view_read(cursor->view, address, &value, size)) {
		cursor->failed = true;
		return 0;
	}
	return value;
}

static int64_t extend_sign(uint64_t value, unsigned bits)
{
	if (bits == 0 || bits >= 64)
		return (int64_t)value;
	uint64_t sign = UINT64_C(1) << (bits - 1);
	return (int64_t)((value ^ sign) - sign);
}

int64_t cursor_signed(struct dwarf_cursor *cursor, size_t size)
{
	return extend_sign(cursor_unsigned(cursor, size), (unsigned)size * 8);
}

static uint64_t read_leb(struct dwarf_cursor *cursor, unsigned *bits)
{
	uint64_t value = 0;

	for (*bits = 0; *bits < 64;) {
		uint64_t byte = cursor_unsigned(cursor, 1);

		value |= (byte & 0x7f) << *bits;
		*bits += 7;
		if (!(byte & 0x80))
			return cursor->failed ? 0 : value;
	}
	cursor->failed = true;
	return 0;
}

uint64_t cursor_uleb(struct dwarf_cursor *cursor)
{
	unsigned bits;

	return read_leb(cursor, &bits);
}

int64_t cursor_sleb(struct dwarf_cursor *cursor)
{
	unsigned bits;
	uint64_t value = read_leb(cursor, &bits);

	return extend_sign(value, bits);
}

uint64_t cursor_pointer(struct dwarf_cursor *cursor, uint8_t encoding)
{
	unsigned relation = encoding & ~POINTER_FORMAT_MASK;
	uint64_t base = relation == POINTER_FROM_HERE ? cursor->at : 0;

	if (relation && relation != POINTER_FROM_HERE)
		cursor->failed = true;
	switch (encoding & POINTER_FORMAT_MASK) {
	case POINTER_NATIVE:
	case POINTER_U64:
	case POINTER_S64:
		return base + cursor_unsigned(cursor, 8);
	case POINTER_ULEB:
		return base + cursor_uleb(cursor);
	case POINTER_U16:
		return base + cursor_unsigned(cursor, 2);
	case POINTER_U32:
		return base + cursor_unsigned(cursor, 4);
	case POINTER_SLEB:
		return base + (uint64_t)cursor_sleb(cursor);
	case POINTER_S16:
		return base + (uint64_t)cursor_signed(cursor, 2);
	case POINTER_S32:
		return base + (uint64_t)cursor_signed(cursor, 4);
	default:
		cursor->failed = true;
		return 0;
	}
}
