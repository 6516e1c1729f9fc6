/* Prints the exporter's reply to `top` as a table. */
#ifndef TOOLS_LIB_TOP_TABLE_H
#define TOOLS_LIB_TOP_TABLE_H

#include <jansson.h>
#include <stdbool.h>

struct top_layout {
	bool by_host;
	const char *tag; /* or NULL */
	int rows;
	int columns;
	bool on_screen; /* else plain text */
};

/* On the screen, `reply` may be NULL until the first reply has arrived. */
void top_table_print(FILE *stream, const json_t *reply, const struct top_layout *layout);

#endif
