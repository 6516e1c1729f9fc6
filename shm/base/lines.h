/* Reads the kernel's text files by raw system calls, without allocating: safe anywhere. */
#ifndef SHM_BASE_LINES_H
#define SHM_BASE_LINES_H

#include <stddef.h>
#include <stdint.h>

/* Hands over each line without its newline, in the caller's `line`, cut to fit. */
int lines_read(const char *path, char *line, size_t capacity,
	       void (*take)(char *line, void *context), void *context);

/* The digits that `text` starts with, in lower case for base 16. 0 when there are none. */
uint64_t lines_number(const char *text, unsigned base);
/* Writes the number in decimal, and a NUL. Returns where that is. */
char *lines_put_number(char *out, uint32_t number);
/* What follows the first run of blanks. */
char *lines_next_field(char *text);

#endif
