/* The kinds of value that a setting can have. */
#ifndef SHM_SETTINGS_TYPES_H
#define SHM_SETTINGS_TYPES_H

#include "shm/settings/table.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* type_scalar.c */
extern const struct setting_type setting_type_bool;
extern const struct setting_type setting_type_choice;   /* an enum */
extern const struct setting_type setting_type_bits;     /* uint32_t, from a list of choices */
extern const struct setting_type setting_type_count;    /* uint32_t */
extern const struct setting_type setting_type_rate;     /* uint32_t hertz */
extern const struct setting_type setting_type_duration; /* uint64_t nanoseconds */
extern const struct setting_type setting_type_size;     /* uint64_t bytes */

/* type_string.c */
extern const struct setting_type setting_type_string;
extern const struct setting_type setting_type_path;
extern const struct setting_type setting_type_secret_file;

/* type_listen.c */
extern const struct setting_type setting_type_listen;

/* type_server.c */
extern const struct setting_type setting_type_server;

/* type_list.c */
extern const struct setting_type setting_type_tags;
extern const struct setting_type setting_type_headers;
extern const struct setting_type setting_type_outputs;
extern const struct setting_type setting_type_folders;

/* type_rules.c */
extern const struct setting_type setting_type_rules;
extern const struct setting_type setting_type_rules_file;

/* Records why the value is refused, and returns -EINVAL. */
static inline __attribute__((format(printf, 2, 3))) int setting_refuse(struct setting_input *input,
								       const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(input->reason, sizeof input->reason, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

/* Returns 1 for "on" and its synonyms, 0 for "off" and its synonyms, or -EINVAL. */
int setting_read_bool(const char *text, size_t size);
/* Makes `path` absolute, so that it stays valid after chdir. `out` is for free(). */
int setting_absolute_path(struct setting_input *input, const char *path, char **out);
/* Reads the file that the input names. `out` is for free(), and NULL after a failure. */
int setting_read_text_file(struct setting_input *input, size_t max_bytes, char **out);

void setting_format_string(const struct setting *row, const void *field, struct text_buffer *out);
void setting_release_string(void *field);
void setting_format_list(const struct setting *row, const void *field, struct text_buffer *out);
void setting_release_list(void *field);

#endif
