#include "exporter/output/formats/json.h"
#include "exporter/base/text.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

void json_raw(struct buffer *out, const char *text)
{
	buffer_append(out, text, strlen(text));
}

void json_separate(struct buffer *out)
{
	uint8_t last = out->bytes[out->size - 1];

	if (last != '[' && last != '{')
		json_raw(out, ",");
}

void json_number(struct buffer *out, uint64_t number)
{
	char digits[20];
	size_t first = sizeof digits;

	do
		digits[--first] = (char)('0' + number % 10);
	while (number /= 10);
	buffer_append(out, digits + first, sizeof digits - first);
}

static bool needs_escape(uint32_t code_point)
{
	return code_point < 0x20 || code_point == '"' || code_point == '\\' || code_point == '<' ||
	       code_point == 0x2028 || code_point == 0x2029;
}

void json_quoted(struct buffer *out, const char *text)
{
	json_raw(out, "\"");
	for (size_t at = 0, size = strlen(text); at < size;) {
		uint32_t code_point;
		size_t length = text_decode(text + at, size - at, &code_point);
		char escape[16];

		if (length && !needs_escape(code_point)) {
			buffer_append(out, text + at, length);
		} else {
			snprintf(escape, sizeof escape, "\\u%04x", length ? code_point : 0xfffd);
			json_raw(out, escape);
		}
		at += length ? length : 1;
	}
	json_raw(out, "\"");
}
