#include "collector/bindings/python/lines.h"

#define MEMO_BITS 12
#define MEMO_MASK ((1U << MEMO_BITS) - 1)
#define MEMO_OFFSETS (1 << (MEMO_BITS + 32 - FRAME_LINE_BITS))

/* A cache of lines. Callers stay at the same instructions from sample to sample, and their line
 * tables are cold. Each word holds the code's id, the high bits of the offset, and the line. The
 * word's index implies the offset's low bits. */
static _Atomic uint64_t line_memo[1U << MEMO_BITS];
static _Atomic enum line_choice chosen_line;

struct line_table {
	struct peek *peek;
	uintptr_t next;
	uintptr_t end;
};

/* -1 at the end. */
static int take_byte(struct line_table *table)
{
	uint8_t byte;

	return table->next < table->end && peek_read(table->peek, true, &byte, table->next++, 1)
		       ? byte
		       : -1;
}

#if PYTHON_MINOR == 10

/* The table is pairs of bytes: the length of a range of bytecode, and the change in line number. */
static int64_t search_table(struct line_table *table, int64_t line, int64_t offset)
{
	for (int64_t reach = 0, length; (length = take_byte(table)) >= 0;) {
		int8_t change = (int8_t)take_byte(table);

		line += change == INT8_MIN ? 0 : change;
		reach += length;
		if (reach > offset * (int64_t)sizeof(uint16_t))
			return change == INT8_MIN ? 0 : line;
	}
	return 0;
}

#else

enum {
	ENTRY_START = 0x80,
	VARINT_MORE = 0x40,
	FORM_ONE_LINE = 10, /* to 12: the line goes up by 0, 1 or 2 */
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	FORM_NO_LOCATION = 15,
};

static int64_t take_signed(struct line_table *table)
{
	uint64_t value = 0;
	int byte = VARINT_MORE;

	for (int shift = 0; byte & VARINT_MORE && shift < 36; shift += 6) {
		byte = take_byte(table);
		value |= (uint64_t)(byte & (VARINT_MORE - 1)) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only an entry's first byte has the top bit. It holds the form and the length. */
static int64_t search_table(struct line_table *table, int64_t line, int64_t offset)
{
	int64_t reach = 0;

	for (int byte; (byte = take_byte(table)) >= 0;) {
		int form = byte >> 3 & 15;

		if (!(byte & ENTRY_START))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += take_signed(table);
		else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_ONE_LINE;
		reach += (byte & 7) + 1;
		if (reach > offset)
			return form == FORM_NO_LOCATION ? 0 : line;
	}
	return 0;
}

#endif

/* Returns false if the code object has been freed meanwhile. */
static bool compute_line(struct peek *peek, const struct python_frame *frame, bool wants_first,
			 uint32_t *out)
{
	PyCodeObject code;
	PyVarObject bytes;

	if (!peek_read(peek, true, &code, frame->code, sizeof code) ||
	    !peek_read(peek, true, &bytes, (uintptr_t)code.co_linetable, sizeof bytes))
		return false;
#if PYTHON_MINOR >= 11
	/* A frame before its first traceable instruction is still being set up. That includes a new
	 * generator's frame, for an instruction or two. */
	if (frame->offset < code._co_firsttraceable) {
		*out = LINE_HIDDEN;
		return true;
	}
#endif
	uintptr_t start = (uintptr_t)code.co_linetable + offsetof(PyBytesObject, ob_sval);
	struct line_table table = {peek, start, start + (uint32_t)bytes.ob_size};
	int64_t line = wants_first || frame->offset < 0
			       ? code.co_firstlineno
			       : search_table(&table, code.co_firstlineno, frame->offset);

	*out = line > 0 && line < LINE_HIDDEN ? (uint32_t)line : 0;
	return true;
}

static _Atomic uint64_t *memo_of(const struct python_frame *frame)
{
	return &line_memo[(hash_address(frame->code, MEMO_BITS) + frame->offset) & MEMO_MASK];
}

void lines_prefetch(const struct python_frame *frame)
{
	__builtin_prefetch((const void *)memo_of(frame));
}

static uint32_t current_line(struct peek *peek, const struct python_frame *frame, uint32_t id)
{
	bool fits = id != 0 && frame->offset >= 0 && frame->offset < MEMO_OFFSETS;
	uint32_t offset = (uint32_t)frame->offset;
	uint64_t key = (uint64_t)id << 32 | offset >> MEMO_BITS << FRAME_LINE_BITS;
	_Atomic uint64_t *memo = memo_of(frame);
	/* Relaxed: the key and the value are in one word. */
	uint64_t word = atomic_load_explicit(memo, memory_order_relaxed);
	uint32_t line = 0;

	if (fits && (word & ~(uint64_t)LINE_HIDDEN) == key)
		return word & LINE_HIDDEN;
	if (compute_line(peek, frame, false, &line) && fits)
		atomic_store_explicit(memo, key | line, memory_order_relaxed);
	return line;
}

void lines_set_choice(enum line_choice choice)
{
	chosen_line = choice;
}

uint32_t lines_find(struct peek *peek, const struct python_frame *frame, uint32_t id)
{
	uint32_t line = current_line(peek, frame, id);
	enum line_choice choice = chosen_line;

	if (line == LINE_HIDDEN || choice == LINE_CURRENT)
		return line;
	return choice == LINE_FIRST && compute_line(peek, frame, true, &line) ? line : 0;
}
