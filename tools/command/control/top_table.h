/* Lays out a reply to `top`. */
#ifndef TOOLS_COMMAND_CONTROL_TOP_TABLE_H
#define TOOLS_COMMAND_CONTROL_TOP_TABLE_H

#include <jansson.h>
#include <stdbool.h>

struct top_layout {
	bool by_host;
	const char *tag; /* or NULL */
	int rows;
	int columns;
	bool on_screen; /* else plain text */
};

/* `reply` may be NULL on the screen, until the first has come. */
void top_table_print(FILE *stream, const json_t *reply, const struct top_layout *layout);

#endif
