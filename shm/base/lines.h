/* Reads the kernel's text files by raw system calls, without allocating: safe anywhere. */
#ifndef SHM_BASE_LINES_H
#define SHM_BASE_LINES_H

#include <stddef.h>
#include <stdint.h>

/* Calls take() for each line, without its newline. `line` is the caller's buffer; longer lines are
 * cut to fit. */
int lines_read(const char *path, char *line, size_t capacity,
	       void (*take)(char *line, void *context), void *context);

/* Parses the number that `text` starts with, or returns 0. Hex digits must be in lower case. */
uint64_t lines_number(const char *text, unsigned base);
/* Writes the number in decimal, and a NUL. Returns a pointer to the NUL. */
char *lines_put_number(char *out, uint32_t number);
/* Returns the text after the first run of blanks. */
char *lines_next_field(char *text);

#endif
