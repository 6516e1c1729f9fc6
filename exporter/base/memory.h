/*
 * Allocation that can't fail. Every table in the exporter is bounded, so running out of memory
 * means that the machine is out of it. The exporter then exits, and the next one reads the rings
 * again.
 */
#ifndef EXPORTER_BASE_MEMORY_H
#define EXPORTER_BASE_MEMORY_H

#include <stddef.h>

_Noreturn void memory_exhausted(void);
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_copy_string(const char *text) __attribute__((returns_nonnull));
/* Returns `block`, grown by doubling until *capacity holds `count` items. New items are zero. */
void *memory_reserve(void *block, size_t *capacity, size_t count, size_t size);

#endif
