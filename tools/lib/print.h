/* Prints the commands' messages and results, so that text from a host can't control the terminal.
 */
#ifndef TOOLS_LIB_PRINT_H
#define TOOLS_LIB_PRINT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* The exit status for a wrong command line or setting. */
#define EXIT_USAGE 2

/* Prints all three on standard output. Only `text` is escaped, so the other two must be ours. */
void print_text(const char *before, const char *text, const char *after);
void print_json(const json_t *value);
/* Prints one line on standard error, after the program's name. */
void print_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same, and returns `status`. */
#define print_failure(status, ...) (print_message(__VA_ARGS__), status)
/* Flushes standard output. Returns EXIT_FAILURE, after a message, if any write to it failed. */
int print_finish(void);

/* Prints text escaped, and cut to fit. Returns how many columns it printed. With `marks_cut`, text
 * that is too long ends in dots. */
int columns_print(FILE *stream, const char *text, int columns, bool marks_cut);
void columns_print_padded(FILE *stream, const char *text, int columns);

#endif
