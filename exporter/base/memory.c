#include "exporter/base/memory.h"
#include "exporter/base/log.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void memory_exhausted(void)
{
	log_message(LOG_ERROR, "out of memory");
	_exit(EXIT_FAILURE);
}

static void *checked(void *block)
{
	if (!block)
		memory_exhausted();
	return block;
}

void *memory_zeroed(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *memory_resize(void *block, size_t count, size_t size)
{
	return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

void *memory_copy(const void *block, size_t size)
{
	return memcpy(memory_resize(NULL, 1, size), block, size);
}

char *memory_copy_string(const char *text)
{
	return checked(strdup(text));
}

char *memory_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		memory_exhausted();
	va_end(arguments);
	return text;
}

void *memory_reserve(void *block, size_t *capacity, size_t count, size_t size)
{
	if (count <= *capacity)
		return block;

	size_t grown = *capacity * 2 > count ? *capacity * 2 : count;
	char *items = memory_resize(block, grown, size);
	memset(items + *capacity * size, 0, (grown - *capacity) * size);
	*capacity = grown;
	return items;
}
