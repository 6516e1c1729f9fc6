/*
 * The collector's own memcpy, memmove and memset, which no other module sees. A sanitizer in the
 * host intercepts libc's. It can't see our locks, and would report our writes as the host's races.
 */
#undef _FORTIFY_SOURCE /* its inline versions would clash with ours */
#include <stddef.h>
#include <stdint.h>

/* When the collector itself is sanitized, these writes are the ones to check. */
#ifndef __SANITIZE_ADDRESS__

#define HIDDEN __attribute__((visibility("hidden")))
/* Goes in each loop. Otherwise the compiler would turn the loop into a call to the very function
 * that contains it. */
#define STAY_A_LOOP() __asm__("" : : : "memory")

typedef uint8_t chunk __attribute__((vector_size(16), aligned(1), may_alias));

HIDDEN void *memcpy(void *to, const void *from, size_t size);
HIDDEN void *memmove(void *to, const void *from, size_t size);
HIDDEN void *memset(void *to, int byte, size_t size);

static void copy_upwards(uint8_t *to, const uint8_t *from, size_t size)
{
	size_t done = 0;

	for (; done + sizeof(chunk) <= size; done += sizeof(chunk)) {
		*(chunk *)(to + done) = *(const chunk *)(from + done);
		STAY_A_LOOP();
	}
	for (; done < size; done++) {
		to[done] = from[done];
		STAY_A_LOOP();
	}
}

void *memcpy(void *to, const void *from, size_t size)
{
	copy_upwards(to, from, size);
	return to;
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size) {
		copy_upwards(to, from, size);
		return to;
	}
	while (size--) {
		((uint8_t *)to)[size] = ((const uint8_t *)from)[size];
		STAY_A_LOOP();
	}
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	chunk filled = (chunk){0} + (uint8_t)byte;
	size_t done = 0;

	for (; done + sizeof filled <= size; done += sizeof filled) {
		*(chunk *)((uint8_t *)to + done) = filled;
		STAY_A_LOOP();
	}
	for (; done < size; done++) {
		((uint8_t *)to)[done] = (uint8_t)byte;
		STAY_A_LOOP();
	}
	return to;
}

#endif
