/* The whole screen and single keys, given back however the program ends or stops. */
#ifndef TOOLS_LIB_TERMINAL_H
#define TOOLS_LIB_TERMINAL_H

#include <stdbool.h>

enum terminal_event {
	TERMINAL_NOTHING = -1,
	TERMINAL_REDRAW = -2, /* it was resized, or we were continued */
	TERMINAL_GONE = -3,
};

/* Whether standard input and output are a terminal that can do this. */
bool terminal_is_usable(void);
void terminal_take(void);
void terminal_give_back(void);
void terminal_size(int *rows, int *columns);
/* Returns a key, or a terminal_event. */
int terminal_wait(int timeout_ms);

#endif
