/* Text helpers that give the same answer whatever locale the host has set. */
#ifndef SHM_SETTINGS_TEXT_H
#define SHM_SETTINGS_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#define TEXT_BLANKS " \t\r\n\v\f"

/* Grows as needed. Starts as all zeros; `bytes` is for free(). */
struct text_buffer {
	char *bytes;
	size_t size;
	size_t capacity;
	bool failed; /* out of memory at some point */
};

void text_append_bytes(struct text_buffer *buffer, const char *bytes, size_t size);
void text_append(struct text_buffer *buffer, const char *text);
/* As a JSON string, except that bytes which are not UTF-8 pass unchanged. */
void text_append_quoted(struct text_buffer *buffer, const char *text);

/* These three work in place, and return where the text now starts. */
char *text_trim(char *text);
/* Trims, then takes off one pair of quotes that encloses the whole. */
char *text_unwrap(char *text);
/* Decodes the quoted string at *cursor and steps past it. NULL when it is malformed. */
char *text_take_quoted(char **cursor);

/* Decodes %XX in place. %00, and a % that starts no escape, stay as they are. */
void text_decode_percents(char *text);
/* Truncates to at most `limit` bytes, without splitting a UTF-8 character. */
void text_cut(char *text, size_t limit);

bool text_is_digit(char c);
bool text_is_letter(char c);
int text_hex_value(char c);
bool text_has_control(const char *text);
bool text_starts_with(const char *text, const char *start);
bool text_ends_with(const char *text, const char *ending);
/* Whether the first `size` bytes are `word`, ignoring ASCII case and treating '_' as '-'. */
bool text_matches(const char *text, size_t size, const char *word);
bool text_is_word(const char *text, const char *word);

/* Replaces an owned string by a copy of `text`, or by NULL when that is empty. */
int text_replace(char **owned, const char *text);

#endif
