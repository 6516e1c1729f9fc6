/* Text that comes from hosts and servers, and so may hold any bytes. */
#ifndef EXPORTER_BASE_TEXT_H
#define EXPORTER_BASE_TEXT_H

#include <stddef.h>
#include <stdint.h>

/* The length of the UTF-8 character that starts the `size` bytes. 0 for a NUL, and for bytes that
 * are not a whole character in its shortest form. */
size_t text_decode(const char *bytes, size_t size, uint32_t *code_point);
/* The length of the longest start of `text` that fits `max_bytes` and splits no character. */
size_t text_prefix_bytes(const char *text, size_t max_bytes);
/* A copy, for free(), in which all that could steer a terminal or isn't UTF-8 reads \xNN. */
char *text_printable(const char *text);
/* The same, cut to end in "..." if it is wider than `columns`, which is at least 3. */
char *text_shortened(const char *text, size_t columns);

#endif
