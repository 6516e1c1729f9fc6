/* The registers of one stack frame, as the unwinder tracks them. */
#ifndef COLLECTOR_UNWIND_REGISTERS_H
#define COLLECTOR_UNWIND_REGISTERS_H

#include "collector/base/arch.h"

#include <errno.h>

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

/* One frame's registers, as far as they are known. */
struct registers {
	uint64_t pc;
	uint64_t known;   /* a bit for each value */
	bool interrupted; /* pc is the next instruction to run, not a return address */
	uint64_t value[REGISTER_COUNT];
};

/* `slots` are the general registers, as a signal's context lays them out. */
static inline void registers_from_slots(struct registers *registers, const uint64_t *slots)
{
#pragma GCC unroll 32
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		registers->value[number] = slots[arch_context_slot(number)];
	registers->pc = slots[CONTEXT_PC_SLOT];
	registers->known = REGISTER_BIT(REGISTER_COUNT) - 1;
	registers->interrupted = true;
}

static inline void registers_from_context(struct registers *registers, const ucontext_t *context)
{
	registers_from_slots(registers,
			     (const uint64_t *)((const char *)context + CONTEXT_REGISTERS_OFF));
}

/* -ENODATA when the value is not known, -EFAULT when there is no such register. */
static inline int registers_get(const struct registers *registers, uint64_t number, uint64_t *value)
{
	if (number >= REGISTER_COUNT)
		return -EFAULT;
	*value = registers->value[number];
	return registers->known & REGISTER_BIT(number) ? 0 : -ENODATA;
}

/* The registers of the caller of the function that uses this macro. */
#define REGISTERS_OF_CALLER()                                                                      \
	((struct registers){                                                                       \
		.pc = arch_strip_return_address((uintptr_t)__builtin_return_address(0)),           \
		.known = REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP),                    \
		.value = {[REGISTER_FP] = *(uintptr_t *)__builtin_frame_address(0),                \
			  [REGISTER_SP] = (uintptr_t)__builtin_dwarf_cfa()},                       \
	})

/* An address inside the frame's current instruction. After a call that never returns, the return
 * address itself belongs to the next function. */
static inline uint64_t registers_code_address(const struct registers *registers)
{
	return registers->pc - !registers->interrupted;
}

#endif
