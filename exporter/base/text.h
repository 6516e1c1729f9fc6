/* Turns bytes into text. What comes from hosts and servers may hold any bytes. */
#ifndef EXPORTER_BASE_TEXT_H
#define EXPORTER_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the length of the UTF-8 character at the start of `bytes`, or 0 for a NUL or an invalid
 * sequence. */
size_t text_decode(const char *bytes, size_t size, uint32_t *code_point);
/* Whether the bytes are valid UTF-8 and hold no NUL. */
bool text_is_valid(const char *bytes, size_t size);
/* Returns a string, for free(), with U+FFFD in place of each NUL and each invalid byte. */
char *text_repaired(const char *bytes, size_t size);
/* The length of the longest prefix of `text` that fits `max_bytes` and splits no character. */
size_t text_prefix_bytes(const char *text, size_t max_bytes);
/* Returns a copy that is safe to print on a terminal, for free(). Control characters, characters
 * that break or reorder a line, and invalid bytes are written as \xNN. */
char *text_printable(const char *text);
/* The same, cut to end in "..." if it is wider than `columns`, which is at least 3. */
char *text_shortened(const char *text, size_t columns);

struct hex_text {
	char text[65];
};

/* Two lower-case digits for each byte, of at most 32. */
struct hex_text text_hex(const uint8_t *bytes, size_t size);
/* The reverse, for text that is known to start with 2 * `size` such digits in either case. */
void text_read_hex(const char *text, uint8_t *bytes, size_t size);

#endif
