/* Decodes calls, jumps and prologues in machine code, for recover.c. The code is read by copy, and
 * no byte of it is trusted. */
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
	BRANCH_INDIRECT, /* the target is in a register, and unknown */
};

/* Decodes the call instruction that returns to this address, if there is one. */
enum branch_kind code_call_before(struct memory_view *code, uint64_t address, uint64_t *target);
/* Decodes the jump at this address. On x86-64 the address may be in the middle of an instruction,
 * so there are false positives. */
enum branch_kind code_jump_at(struct memory_view *code, uint64_t address, uint64_t *target);
/* The function that a PLT stub leads to, or else the address itself. */
uint64_t code_past_stub(struct memory_view *code, uint64_t address);

struct frame_shape {
	uint64_t least_bytes; /* from the stack pointer up to the frame pointer */
	bool is_fixed;        /* only arguments passed on the stack can add to least_bytes */
};

/* Works out the frame size of a function that keeps a frame pointer and is stopped at `pc`. `row`
 * is the unwind row for `pc`. */
struct frame_shape code_frame_shape(struct memory_view *code, struct code_range function,
				    uint64_t pc, const struct cfi_row *row);

#endif
