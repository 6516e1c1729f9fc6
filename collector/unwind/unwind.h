/* Turns registers into a stack of frames. */
#ifndef COLLECTOR_UNWIND_UNWIND_H
#define COLLECTOR_UNWIND_UNWIND_H

#include "collector/unwind/registers.h"
#include "shm/settings/settings.h"

/* A thread's own stack. Zeros when unknown. */
struct stack_bounds {
	uintptr_t low;
	uintptr_t high;
};

struct stack_trace {
	uint64_t *frames;
	/* NULL, or room for capacity + 1 values: each frame's stack pointer, and then that of the
	 * first frame that did not fit. */
	uint64_t *sps;
	uint32_t capacity;
	uint32_t count;
	uint8_t flags; /* enum record_flag */
};

/* Ordinary thread, before each start. */
int unwind_prepare(enum unwinder_kind kind);

/* Safe in a handler, whatever the registers hold. Needs 16 KiB of stack at most. */
void unwind_stack(enum unwinder_kind kind, const struct registers *registers,
		  struct stack_bounds bounds, struct stack_trace *trace);
/* Safe in a handler. Prefetches the rules of a similar stack, such as the thread's previous one. In
 * a handler the CPU's cache is cold, and a walk would otherwise wait for one miss after another. */
void unwind_prefetch(const uint64_t *frames, uint32_t count);
/* Safe in a handler. Turns a code address into a frame, which includes its module's number. */
uint64_t unwind_frame_at(uintptr_t address);

#endif
