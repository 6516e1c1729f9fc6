/* Prints text from hosts, escaped and cut to fit a number of terminal columns. */
#ifndef TOOLS_LIB_COLUMNS_H
#define TOOLS_LIB_COLUMNS_H

#include <stdbool.h>
#include <stdio.h>

/* Returns how many columns it printed. With `marks_cut`, text that is too long ends in dots. */
int columns_print(FILE *stream, const char *text, int columns, bool marks_cut);
void columns_print_padded(FILE *stream, const char *text, int columns);

#endif
