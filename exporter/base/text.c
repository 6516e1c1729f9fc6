#include "exporter/base/text.h"
#include "exporter/base/memory.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool is_continuation(char byte)
{
	return ((uint8_t)byte & 0xc0) == 0x80;
}

size_t text_decode(const char *bytes, size_t size, uint32_t *code_point)
{
	static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	uint8_t first = size ? (uint8_t)bytes[0] : 0;

	*code_point = first;
	if (first < 0x80)
		return first != 0;

	size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
	if (first < 0xc0 || first > 0xf4 || length > size)
		return 0;
	uint32_t value = first & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if (!is_continuation(bytes[i]))
			return 0;
		value = value << 6 | ((uint8_t)bytes[i] & 0x3f);
	}
	bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
	if (value < smallest[length] || value > 0x10ffff || is_surrogate)
		return 0;
	*code_point = value;
	return length;
}

size_t text_prefix_bytes(const char *text, size_t max_bytes)
{
	size_t length = strnlen(text, max_bytes);

	while (length > 0 && is_continuation(text[length]))
		length--;
	return length;
}

static bool steers_terminal(uint32_t code_point)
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

		if (length && !steers_terminal(code_point)) {
			end = mempcpy(end, text + at, length);
			at += length;
		} else {
			end += snprintf(end, sizeof "\\xNN", "\\x%02x", (uint8_t)text[at++]);
		}
	}
	return printable;
}

/* Bytes stand in for columns: no character is wider than its UTF-8 form is long. */
char *text_shortened(const char *text, size_t columns)
{
	static const char ellipsis[] = "...";
	char *copy = text_printable(text);

	if (strlen(copy) > columns)
		memcpy(copy + text_prefix_bytes(copy, columns - strlen(ellipsis)), ellipsis,
		       sizeof ellipsis);
	return copy;
}
