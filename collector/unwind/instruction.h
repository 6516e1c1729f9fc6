/* Decodes what one machine instruction does to control flow and to its stack frame. Safe in a
 * handler. */
#ifndef COLLECTOR_UNWIND_INSTRUCTION_H
#define COLLECTOR_UNWIND_INSTRUCTION_H

#include "collector/unwind/memory_view.h"

enum instruction_flow {
	FLOW_NEXT,
	FLOW_BRANCH, /* conditional: to the target, or to the next instruction */
	FLOW_JUMP,
	FLOW_CALL,     /* the target is 0 for an indirect call */
	FLOW_RETURN,   /* or a tail call */
	FLOW_COMPUTED, /* an indirect jump: a switch, or a tail call if it follows an epilogue */
	FLOW_TRAP,
};

enum sp_source {
	SP_KEPT,
	SP_FROM_FP,
	SP_LOST,
};

/* A store or a load, at an offset from the stack pointer. */
struct stack_access {
	bool happens;
	int32_t offset;
};

/* The effects, in the order in which they take place. */
struct instruction {
	enum sp_source sp_source;
	int32_t sp_before; /* added to the stack pointer before the accesses */
	bool stores;
	struct stack_access fp;
	struct stack_access return_address;
	int32_t sp_after;
	bool points_fp_at_stack;
	int32_t fp_from_sp;
	enum instruction_flow flow;
	uint64_t target;
	uint8_t bytes;
};

/* False for bytes that can't be read, or are no instruction that compilers emit. */
bool instruction_decode(struct memory_view *code, uint64_t pc, struct instruction *instruction);

#endif
