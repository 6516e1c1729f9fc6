/* Reads the interpreter's memory: directly where that is known to be safe, and otherwise by a copy
 * that fails instead of faulting. Safe in a handler. */
#ifndef COLLECTOR_BINDINGS_PYTHON_PEEK_H
#define COLLECTOR_BINDINGS_PYTHON_PEEK_H

#include "collector/bindings/python/binding.h"

/* Copies are made in aligned windows of this size, so each lies within one page. Frames lie next to
 * each other, so one copy fetches several. */
#define PEEK_WINDOW_BYTES 1024U

/* The reader's state during one sample. */
struct peek {
	bool is_own_thread;
	uintptr_t window_start; /* 0: none */
	uint8_t window[PEEK_WINDOW_BYTES];
};

bool peek_by_copy(struct peek *peek, void *out, uintptr_t address, size_t size);

/* Pass `is_alive` if the memory is sure to be mapped as long as the sampled thread does not run. On
 * that thread itself, it is then read directly. */
static inline bool peek_read(struct peek *peek, bool is_alive, void *out, uintptr_t address,
			     size_t size)
{
	if (!is_alive || !peek->is_own_thread)
		return peek_by_copy(peek, out, address, size);
	memcpy(out, (const void *)address, size);
	return true;
}

#endif
