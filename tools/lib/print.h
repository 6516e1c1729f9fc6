/* Prints the commands' messages and results, so that text from a host can't control the terminal.
 */
#ifndef TOOLS_LIB_PRINT_H
#define TOOLS_LIB_PRINT_H

#include <jansson.h>

/* The exit status for a wrong command line or setting. */
#define EXIT_USAGE 2

/* Prints all three on standard output. Only `text` is escaped, so the other two must be ours. */
void print_text(const char *before, const char *text, const char *after);
void print_json(const json_t *value);
/* Prints one line on standard error, after the program's name. */
void print_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Flushes standard output. Returns EXIT_FAILURE, after a message, if any write to it failed. */
int print_finish(void);

#endif
