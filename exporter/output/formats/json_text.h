/* Helpers that make and read jansson's values, and accept any bytes and any missing member. */
#ifndef EXPORTER_OUTPUT_FORMATS_JSON_TEXT_H
#define EXPORTER_OUTPUT_FORMATS_JSON_TEXT_H

#include <jansson.h>
#include <stdint.h>

/* Bytes that are not UTF-8, and NULs, each become U+FFFD. */
json_t *json_from_bytes(const void *bytes, size_t size);
json_t *json_from_text(const char *text);
/* The --profile words for a set of profile types, as a list such as ["cpu", "heap"]. */
json_t *json_from_kinds(unsigned types);
json_t *json_from_count(uint64_t count);
void json_set_count(json_t *object, const char *key, uint64_t count);

/* These return "" and 0 for a member that is absent, or of another type. */
const char *json_text_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

#endif
