#include "collector/bindings/python/peek.h"

const struct interpreter_services *_Atomic collector;

bool peek_by_copy(struct peek *peek, void *out, uintptr_t address, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t offset = (address + done) % PEEK_WINDOW_BYTES;
		uintptr_t start = address + done - offset;

		if (start == 0)
			return false;
		if (peek->window_start != start) {
			peek->window_start = 0;
			if (!collector->copy(peek->window, start, PEEK_WINDOW_BYTES))
				return false;
			peek->window_start = start;
		}
		part = Py_MIN(PEEK_WINDOW_BYTES - offset, size - done);
		memcpy((uint8_t *)out + done, peek->window + offset, part);
	}
	return true;
}
