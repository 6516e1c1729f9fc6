/* Reads calls, jumps and prologues out of machine code. It is read by copy, and nothing in it is
 * trusted. */
#ifndef COLLECTOR_WALL_MACHINE_CODE_H
#define COLLECTOR_WALL_MACHINE_CODE_H

#include "collector/unwind/cfi.h"

#define LARGEST_FUNCTION_BYTES (256U * 1024)

struct code_range {
	uint64_t start;
	uint64_t size;
};

enum branch_kind {
	BRANCH_NONE,
	BRANCH_DIRECT,
	BRANCH_INDIRECT, /* to wherever a register said */
};

/* The call that returns to this address. */
enum branch_kind code_call_before(struct memory_view *code, uint64_t address, uint64_t *target);
/* The jump at this address. On x86-64 any byte may be asked about, so some answers are no jumps. */
enum branch_kind code_jump_at(struct memory_view *code, uint64_t address, uint64_t *target);
/* The function that a PLT stub leads to, or else the address itself. */
uint64_t code_past_stub(struct memory_view *code, uint64_t address);

struct frame_shape {
	uint64_t least_bytes; /* from the stack pointer up to the frame pointer */
	bool is_fixed;        /* then only arguments on the stack add to that */
};

/* Of a function that keeps a frame pointer, stopped at `pc`, where `row` holds. */
struct frame_shape code_frame_shape(struct memory_view *code, struct code_range function,
				    uint64_t pc, const struct cfi_row *row);

#endif
