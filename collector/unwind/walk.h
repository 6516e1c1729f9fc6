/* The state of one stack walk, common to all unwinders. Safe in a handler. */
#ifndef COLLECTOR_UNWIND_WALK_H
#define COLLECTOR_UNWIND_WALK_H

#include "collector/unwind/memory_view.h"
#include "collector/unwind/modules.h"
#include "collector/unwind/unwind.h"

#define WALK_LATE_MODULES 4

struct walk {
	struct stack_trace *trace;
	/* The late modules already identified for this stack, since a stack often passes through
	 * one several times. */
	size_t late_count;
	struct mapped_module late[WALK_LATE_MODULES];
	struct memory_view stack;
};

void walk_init(struct walk *walk, const struct registers *registers, struct stack_bounds bounds,
	       struct stack_trace *trace);

/* Never NULL: code outside any module gets one of size 0, whose frames are plain addresses. */
const struct mapped_module *walk_module_at(struct walk *walk, uintptr_t address);

/* Returns false, and marks the trace as truncated, when it is full. */
static inline bool walk_add_frame(struct stack_trace *trace, const struct mapped_module *module,
				  uint64_t address, uint64_t sp)
{
	if (module->is_collector)
		return true;
	if (trace->sps)
		trace->sps[trace->count] = sp;
	if (trace->count == trace->capacity) {
		trace->flags |= RECORD_TRUNCATED;
		return false;
	}
	trace->frames[trace->count++] = address + module->frame_shift;
	return true;
}

/* Whether `pc` can be code: nothing is mapped in the first page, and a frame holds only
 * FRAME_ADDRESS_BITS of an address. */
static inline bool walk_is_code_address(uint64_t pc)
{
	return pc - 4096 < (UINT64_C(1) << FRAME_ADDRESS_BITS) - 4096;
}

#endif
