#include "collector/unwind/eh_frame.h"

/* Bounds the time that one look-up can take. The largest real FDEs are tens of kilobytes. */
#define MAX_ENTRY_BYTES (1U << 20)
#define MAX_AUGMENTATION_LETTERS 8

bool eh_frame_read_header(struct memory_view *view, uintptr_t header, struct eh_frame_table *table)
{
	struct dwarf_cursor cursor = {view, header, UINTPTR_MAX, false};
	uint64_t version = cursor_unsigned(&cursor, 1);
	uint8_t section_encoding = (uint8_t)cursor_unsigned(&cursor, 1);
	uint8_t count_encoding = (uint8_t)cursor_unsigned(&cursor, 1);
	uint64_t table_encoding = cursor_unsigned(&cursor, 1);

	/* Skip the pointer to .eh_frame. */
	cursor_pointer(&cursor, section_encoding & POINTER_FORMAT_MASK);
	table->count = cursor_pointer(&cursor, count_encoding);
	table->start = cursor.at;
	return !cursor.failed && version == 1 && table->count <= UINT32_MAX &&
	       table_encoding == (POINTER_FROM_HEADER | POINTER_S32);
}

/* The address of the last FDE that starts at or before `address`, or 0. */
static uintptr_t search_table(struct memory_view *view, uintptr_t header, uint64_t address)
{
	struct eh_frame_table table;
	uintptr_t found = 0;

	if (!eh_frame_read_header(view, header, &table))
		return 0;
	for (uint64_t low = 0, high = table.count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		uint64_t pair;

		if (!view_read_word(view, table.start + middle * sizeof pair, &pair))
			return 0;
		if (header + (uint64_t)(int32_t)pair <= address) {
			found = header + (uint64_t)(int32_t)(pair >> 32);
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

/* A cursor over the CIE or FDE at `address`, just past its length. */
static struct dwarf_cursor open_entry(struct memory_view *view, uintptr_t address)
{
	struct dwarf_cursor cursor = {view, address, UINTPTR_MAX, false};
	uint64_t length = cursor_unsigned(&cursor, 4);

	if (length > MAX_ENTRY_BYTES)
		cursor.failed = true;
	cursor.end = cursor.at + length;
	return cursor;
}

/* Returns a cursor over a block that starts with its length, and steps past it. */
static struct dwarf_cursor take_block(struct dwarf_cursor *cursor)
{
	uint64_t length = cursor_uleb(cursor);
	struct dwarf_cursor block = *cursor;

	cursor_skip(cursor, length);
	block.end = cursor->at;
	return block;
}

static bool read_augmentation(struct dwarf_cursor data, const char *letters,
			      struct frame_description *description)
{
	for (; *letters; letters++) {
		switch (*letters) {
		case 'R':
			description->pointer_encoding = (uint8_t)cursor_unsigned(&data, 1);
			break;
		case 'P': /* the personality routine */
			cursor_pointer(&data, cursor_unsigned(&data, 1) & POINTER_FORMAT_MASK);
			break;
		case 'L': /* how exception tables are pointed to */
			cursor_skip(&data, 1);
			break;
		case 'S':
			description->is_signal_frame = true;
			break;
		case 'B': /* aarch64: the second signing key, and tagged stacks */
		case 'G':
			break;
		default:
			return false;
		}
	}
	return !data.failed;
}

static bool read_cie(struct dwarf_cursor cie, struct frame_description *description,
		     bool *has_augmentation)
{
	char letters[MAX_AUGMENTATION_LETTERS + 1] = "";
	uint64_t id = cursor_unsigned(&cie, 4);
	uint64_t version = cursor_unsigned(&cie, 1);

	if (id != 0 || (version != 1 && version != 3))
		return false;
	for (size_t i = 0; (letters[i] = (char)cursor_unsigned(&cie, 1)); i++)
		if (i == MAX_AUGMENTATION_LETTERS)
			return false;

	description->code_alignment = cursor_uleb(&cie);
	description->data_alignment = cursor_sleb(&cie);
	description->return_register = version == 1 ? cursor_unsigned(&cie, 1) : cursor_uleb(&cie);
	description->pointer_encoding = POINTER_NATIVE;
	description->is_signal_frame = false;
	*has_augmentation = letters[0] == 'z';
	if (letters[0] &&
	    !(*has_augmentation && read_augmentation(take_block(&cie), letters + 1, description)))
		return false;
	description->common_program = cie;
	return !cie.failed;
}

bool eh_frame_find(struct memory_view *view, uintptr_t header, uint64_t address,
		   struct frame_description *description)
{
	uintptr_t entry = header ? search_table(view, header, address) : 0;
	bool has_augmentation;

	if (!entry)
		return false;

	struct dwarf_cursor fde = open_entry(view, entry);
	uintptr_t link = fde.at;
	uint64_t distance_to_cie = cursor_unsigned(&fde, 4);
	if (distance_to_cie == 0 ||
	    !read_cie(open_entry(view, link - distance_to_cie), description, &has_augmentation))
		return false;

	description->code_start = cursor_pointer(&fde, description->pointer_encoding);
	description->code_bytes =
		cursor_pointer(&fde, description->pointer_encoding & POINTER_FORMAT_MASK);
	if (has_augmentation)
		take_block(&fde);
	description->program = fde;
	return !fde.failed && address - description->code_start < description->code_bytes;
}
