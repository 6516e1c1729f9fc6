#include "exporter/symbolize/worker/llvm_demangle.h"
#include "exporter/base/memory.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

enum {
	ARENA_BYTES = 8 << 20,
	BLOCK_HEADER_BYTES = 16, /* holds the size, and keeps the alignment */
};

enum escape {
	ESCAPE_TEXT_IS_FULL = 1,
	ESCAPE_ARENA_IS_FULL,
};

/* meson.build gives these names to libc++abi's __cxa_demangle, and to its calls of the allocator.
 * It has no limits of its own, and a short symbol can expand to gigabytes. So it gets its memory
 * from here, and we longjmp out when it asks for too much. */
char *llvm_cxa_demangle(const char *symbol, char *text, size_t *capacity, int *status);
void *llvm_demangle_malloc(size_t size);
void *llvm_demangle_realloc(void *block, size_t size);
void llvm_demangle_free(void *block);

/* The state of the call in progress. It can't be passed on, because malloc has no parameter for it.
 */
static _Thread_local struct {
	char *arena;
	size_t used_bytes;
	const char *text;
	jmp_buf escape;
} run;

void *llvm_demangle_malloc(size_t size)
{
	if (size > ARENA_BYTES || run.used_bytes + size + 2 * BLOCK_HEADER_BYTES > ARENA_BYTES)
		longjmp(run.escape, ESCAPE_ARENA_IS_FULL);

	char *header = run.arena + run.used_bytes;
	memcpy(header, &size, sizeof size);
	run.used_bytes += (size / BLOCK_HEADER_BYTES + 2) * BLOCK_HEADER_BYTES;
	return header + BLOCK_HEADER_BYTES;
}

void *llvm_demangle_realloc(void *block, size_t size)
{
	size_t old_size;

	if (block == run.text)
		longjmp(run.escape, ESCAPE_TEXT_IS_FULL);
	if (!block)
		return llvm_demangle_malloc(size);
	memcpy(&old_size, (char *)block - BLOCK_HEADER_BYTES, sizeof old_size);
	return memcpy(llvm_demangle_malloc(size), block, old_size < size ? old_size : size);
}

void llvm_demangle_free(void *block)
{
	(void)block; /* each run starts with an empty arena */
}

static bool demangle(const char *symbol, char *text, size_t capacity)
{
	run.used_bytes = 0;
	run.text = text;
	switch (setjmp(run.escape)) {
	case 0:
		return llvm_cxa_demangle(symbol, text, &(size_t){capacity - 1}, NULL) != NULL;
	case ESCAPE_TEXT_IS_FULL:
		return true;
	default:
		return false;
	}
}

/*
 * The demangler has no option to leave out parameters. But a function's symbol is its name and then
 * its types, and the name by itself is a valid symbol, that of a variable. So we look for the
 * shortest prefix of the symbol that demangles. A name that is nested or has template arguments
 * ends in E.
 */
bool llvm_demangle_name(const char *symbol, char *text, size_t capacity)
{
	AUTO_FREE char *start = memory_copy_string(symbol);
	bool found = false;

	run.arena = memory_resize(NULL, ARENA_BYTES, 1);
	memset(text, 0, capacity); /* the demangler adds no NUL to truncated text */
	for (char *end = start; !found && (end = strchr(end, 'E'));) {
		char next = *++end;

		/* After an identifier that ends in E come its template arguments or ABI tags. */
		if (next == 'I' || next == 'B')
			continue;
		*end = '\0';
		found = demangle(start, text, capacity);
		*end = next;
	}
	free(run.arena);
	return found;
}
