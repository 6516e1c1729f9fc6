/* Turns the linker's names into the ones that people read. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_NAMES_H
#define EXPORTER_SYMBOLIZE_WORKER_NAMES_H

#include <stdbool.h>
#include <stddef.h>

enum {
	NAME_MAX_BYTES = 2048,                       /* longer names are cut */
	UNSHORTENED_MAX_BYTES = 16 * NAME_MAX_BYTES, /* the limit before parameters are dropped */
};

/* Both strings are owned. */
struct function_name {
	char *display;
	char *system;
};

/* Drops the version and clone suffixes from `symbol`, demangles it, and appends `suffix`. */
void function_name_init(struct function_name *name, const char *symbol, const char *suffix);
void function_name_fini(struct function_name *name);

/* The length of `symbol` without its version and suffixes such as ".cold" or ".isra.0". */
size_t name_stem_length(const char *symbol);
bool name_is_mangled(const char *symbol);

#endif
