/* JSON, written straight into a buffer: profiles are too large to build as a tree first. */
#ifndef EXPORTER_OUTPUT_FORMATS_JSON_H
#define EXPORTER_OUTPUT_FORMATS_JSON_H

#include "exporter/base/buffer.h"

/* Text that is JSON already. */
void json_raw(struct buffer *out, const char *text);
/* A comma, unless an array or object has just begun. */
void json_separate(struct buffer *out);
void json_number(struct buffer *out, uint64_t number);
/* Safe inside an HTML script element too. Bytes that are not UTF-8 become U+FFFD. */
void json_quoted(struct buffer *out, const char *text);

#endif
