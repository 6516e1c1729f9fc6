/* Writes JSON straight into a buffer. Profiles are too large to build as a tree first. */
#ifndef EXPORTER_OUTPUT_FORMATS_JSON_H
#define EXPORTER_OUTPUT_FORMATS_JSON_H

#include "exporter/base/buffer.h"

/* Appends text that is JSON already. */
void json_raw(struct buffer *out, const char *text);
/* Appends a comma, unless an array or object has just begun. */
void json_separate(struct buffer *out);
void json_number(struct buffer *out, uint64_t number);
/* Appends a string, escaped so that it is safe in an HTML script element too. Bytes that are not
 * UTF-8 become U+FFFD. */
void json_quoted(struct buffer *out, const char *text);

#endif
