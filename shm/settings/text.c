#include "shm/settings/text.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void text_append_bytes(struct text_buffer *buffer, const char *bytes, size_t size)
{
	if (!buffer->bytes || buffer->size + size >= buffer->capacity) {
		size_t capacity = 2 * (buffer->size + size) + 64;
		char *grown = realloc(buffer->bytes, capacity);

		if (!grown) {
			buffer->failed = true;
			return;
		}
		buffer->bytes = grown;
		buffer->capacity = capacity;
	}
	memcpy(buffer->bytes + buffer->size, bytes, size);
	buffer->size += size;
	buffer->bytes[buffer->size] = '\0';
}

void text_append(struct text_buffer *buffer, const char *text)
{
	text_append_bytes(buffer, text, strlen(text));
}

void text_append_quoted(struct text_buffer *buffer, const char *text)
{
	text_append(buffer, "\"");
	for (; *text; text++) {
		char escaped[8] = {*text};

		if ((unsigned char)*text < ' ')
			snprintf(escaped, sizeof escaped, "\\u%04x", (unsigned char)*text);
		else if (*text == '"' || *text == '\\')
			text_append(buffer, "\\");
		text_append(buffer, escaped);
	}
	text_append(buffer, "\"");
}

char *text_trim(char *text)
{
	text += strspn(text, TEXT_BLANKS);
	size_t length = strlen(text);

	while (length > 0 && strchr(TEXT_BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text;
}

char *text_unwrap(char *text)
{
	text = text_trim(text);
	size_t length = strlen(text);

	if (length < 2 || (text[0] != '"' && text[0] != '\'') || text[length - 1] != text[0])
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

/* Returns the UTF-16 code unit of a \uXXXX escape, or -1. */
static int32_t escaped_unit(const char *text)
{
	int32_t unit = 0;

	if (text[0] != '\\' || text[1] != 'u')
		return -1;
	for (int i = 2; i < 6; i++) {
		if (text_hex_value(text[i]) < 0)
			return -1;
		unit = unit * 16 + text_hex_value(text[i]);
	}
	return unit;
}

static char *put_utf8(char *out, uint32_t point)
{
	static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
	int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	*out++ = (char)(lead[following] | point >> 6 * following);
	while (following-- > 0)
		*out++ = (char)(0x80 | (point >> 6 * following & 0x3f));
	return out;
}

/* Decodes the escape at *in. An unknown one, as in a Windows path, keeps its backslash. */
static char *put_escape(char *out, char **in)
{
	static const char letters[] = "\"\\/bfnrt";
	static const char meanings[] = "\"\\/\b\f\n\r\t";
	const char *letter = (*in)[1] ? strchr(letters, (*in)[1]) : NULL;
	int32_t point = escaped_unit(*in);

	if (point > 0) {
		*in += 6;
		int32_t low = escaped_unit(*in);
		if (point >> 10 == 0xd800 >> 10 && low >= 0xdc00 && low <= 0xdfff) {
			point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
			*in += 6;
		}
		return put_utf8(out, point);
	}
	*out = letter ? meanings[letter - letters] : '\\';
	*in += letter ? 2 : 1;
	return out + 1;
}

char *text_take_quoted(char **cursor)
{
	char *start = *cursor;
	char *out = start;
	char *in = start + 1;
	char quote = *start;

	while (*in != quote) {
		if (!*in)
			return NULL;
		if (*in == '\\' && quote == '"')
			out = put_escape(out, &in);
		else
			*out++ = *in++;
	}
	*out = '\0';
	*cursor = in + 1;
	return start;
}

void text_cut(char *text, size_t limit)
{
	if (strlen(text) <= limit)
		return;
	for (int i = 0; i < 3 && limit > 1 && (text[limit] & 0xc0) == 0x80; i++)
		limit--;
	text[limit] = '\0';
}

bool text_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

bool text_is_letter(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static int fold(char c)
{
	if (c == '_')
		return '-';
	return text_is_letter(c) ? c | 0x20 : c;
}

int text_hex_value(char c)
{
	if (text_is_digit(c))
		return c - '0';
	return fold(c) >= 'a' && fold(c) <= 'f' ? fold(c) - 'a' + 10 : -1;
}

void text_decode_percents(char *text)
{
	char *out = text;

	for (; *text; text++) {
		int high = *text == '%' ? text_hex_value(text[1]) : -1;
		int low = high >= 0 ? text_hex_value(text[2]) : -1;

		if (low >= 0 && high + low > 0) {
			*out++ = (char)(high * 16 + low);
			text += 2;
		} else {
			*out++ = *text;
		}
	}
	*out = '\0';
}

bool text_has_control(const char *text)
{
	for (; *text; text++)
		if (((unsigned char)*text < ' ' && *text != '\t') || *text == 0x7f)
			return true;
	return false;
}

bool text_starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

bool text_ends_with(const char *text, const char *ending)
{
	size_t length = strlen(text);

	return length >= strlen(ending) && strcmp(text + length - strlen(ending), ending) == 0;
}

bool text_matches(const char *text, size_t size, const char *word)
{
	if (strlen(word) != size)
		return false;
	for (size_t i = 0; i < size; i++)
		if (fold(text[i]) != fold(word[i]))
			return false;
	return true;
}

bool text_is_word(const char *text, const char *word)
{
	return text_matches(text, strlen(text), word);
}

int text_replace(char **owned, const char *text)
{
	char *copy = *text ? strdup(text) : NULL;

	if (*text && !copy)
		return -ENOMEM;
	free(*owned);
	*owned = copy;
	return 0;
}
