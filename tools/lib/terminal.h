/* Puts the terminal in full-screen mode with unbuffered keys, and restores it however the program
 * ends or is stopped. */
#ifndef TOOLS_LIB_TERMINAL_H
#define TOOLS_LIB_TERMINAL_H

#include <stdbool.h>

enum terminal_event {
	TERMINAL_NOTHING = -1,
	TERMINAL_REDRAW = -2, /* it was resized, or we were continued */
	TERMINAL_GONE = -3,
};

/* Whether standard input and output are a terminal that supports that mode. */
bool terminal_is_usable(void);
void terminal_enter_full_screen(void);
void terminal_restore(void);
void terminal_size(int *rows, int *columns);
/* Returns a key, or a terminal_event. */
int terminal_wait(int timeout_ms);

#endif
