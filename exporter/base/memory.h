/*
 * Allocation that can't fail. Every table in the exporter is bounded, so running out of memory
 * means that the machine is out of it. The exporter then exits, and the next one reads the rings
 * again.
 */
#ifndef EXPORTER_BASE_MEMORY_H
#define EXPORTER_BASE_MEMORY_H

#include "exporter/base/cleanup.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

_Noreturn void memory_exhausted(void);
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));

void *memory_copy(const void *block, size_t size) __attribute__((returns_nonnull));
char *memory_copy_string(const char *text) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));
/* Allocates a struct of this name, with these initializers. */
#define MEMORY_NEW(name, ...)                                                                      \
	((struct name *)memory_copy(&(struct name){__VA_ARGS__}, sizeof(struct name)))
/* Returns `block`, grown by doubling until *capacity holds `count` items. New items are zero. */
void *memory_reserve(void *block, size_t *capacity, size_t count, size_t size);

/* A growing array. All zeros is empty; free `items`. */
#define ARRAY(type)                                                                                \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity;                                                            \
	}

/* Points to an item, first growing the array with zeros if need be. It leaves `count` alone. */
#define array_at(array, index)                                                                     \
	((__typeof__((array)->items))array_slot(&(array)->items, &(array)->capacity, index,        \
						sizeof(__typeof__(*(array)->items))))
/* Points to a new last item. */
#define array_append(array) array_at(array, (array)->count++)

static inline void *array_slot(void *items, size_t *capacity, size_t index, size_t size)
{
	char *block;

	memcpy(&block, items, sizeof block);
	if (index >= *capacity) {
		block = memory_reserve(block, capacity, index + 1, size);
		memcpy(items, &block, sizeof block);
	}
	return block + index * size;
}

#endif
