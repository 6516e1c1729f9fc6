/* Prints the slowest spans of a replay. */
#ifndef TOOLS_LIB_SPAN_TABLE_H
#define TOOLS_LIB_SPAN_TABLE_H

#include <jansson.h>

/* `list` is from span_list_json(). */
void span_table_print(const json_t *list);

#endif
