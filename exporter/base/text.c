#include "exporter/base/text.h"
#include "exporter/base/memory.h"
#include "shm/settings/text.h"

#include <stdio.h>
#include <string.h>
#include <unistr.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

size_t text_decode(const char *bytes, size_t size, uint32_t *code_point)
{
	int length = size ? u8_mbtoucr(code_point, (const uint8_t *)bytes, size) : 0;

	return length > 0 && *code_point ? (size_t)length : 0;
}

bool text_is_valid(const char *bytes, size_t size)
{
	return size == 0 || (!memchr(bytes, '\0', size) && !u8_check((const uint8_t *)bytes, size));
}

/* u8_mbtouc() would give one U+FFFD for a whole invalid sequence. Our formats have one a byte. */
char *text_repaired(const char *bytes, size_t size)
{
	char *repaired = memory_zeroed(size + 1, strlen(REPLACEMENT_CHARACTER));
	char *end = repaired;

	for (size_t at = 0; at < size;) {
		uint32_t code_point;
		size_t length = text_decode(bytes + at, size - at, &code_point);

		end = length ? mempcpy(end, bytes + at, length)
			     : stpcpy(end, REPLACEMENT_CHARACTER);
		at += length ? length : 1;
	}
	return repaired;
}

size_t text_prefix_bytes(const char *text, size_t max_bytes)
{
	size_t length = strnlen(text, max_bytes);

	/* Backs over continuation bytes. Unlike u8_prev(), this accepts invalid text. */
	while (length > 0 && ((uint8_t)text[length] & 0xc0) == 0x80)
		length--;
	return length;
}

static bool affects_terminal(uint32_t code_point)
{
	bool is_control = code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f);
	bool breaks_or_reorders = (code_point >= 0x2028 && code_point <= 0x202e) ||
				  (code_point >= 0x2066 && code_point <= 0x2069);

	return is_control || breaks_or_reorders;
}

char *text_printable(const char *text)
{
	size_t size = strlen(text);
	char *printable = memory_zeroed(size + 1, sizeof "\\xNN" - 1);
	char *end = printable;

	for (size_t at = 0; at < size;) {
		uint32_t code_point;
		size_t length = text_decode(text + at, size - at, &code_point);

		if (length && !affects_terminal(code_point)) {
			end = mempcpy(end, text + at, length);
			at += length;
		} else {
			end += snprintf(end, sizeof "\\xNN", "\\x%02x", (uint8_t)text[at++]);
		}
	}
	return printable;
}

/* Counts bytes instead of columns. That is safe: no character has more columns than bytes. */
char *text_shortened(const char *text, size_t columns)
{
	static const char ellipsis[] = "...";
	char *copy = text_printable(text);

	if (strlen(copy) > columns)
		memcpy(copy + text_prefix_bytes(copy, columns - strlen(ellipsis)), ellipsis,
		       sizeof ellipsis);
	return copy;
}

struct hex_text text_hex(const uint8_t *bytes, size_t size)
{
	struct hex_text hex = {""};

	for (size_t i = 0; i < 2 * size && i < sizeof hex.text - 1; i++)
		hex.text[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4];
	return hex;
}

void text_read_hex(const char *text, uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)(text_hex_value(text[2 * i]) * 16 +
				     text_hex_value(text[2 * i + 1]));
}
