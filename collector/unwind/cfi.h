/* Runs DWARF call frame information (CFI) programs, and applies the resulting rows to registers.
 * Safe in a handler. */
#ifndef COLLECTOR_UNWIND_CFI_H
#define COLLECTOR_UNWIND_CFI_H

#include "collector/unwind/eh_frame.h"
#include "collector/unwind/registers.h"

/* Where to find the caller's value of a register. The CFA, or canonical frame address, is the stack
 * pointer at the call. */
enum cfi_place {
	CFI_UNCHANGED,
	CFI_UNDEFINED,
	CFI_AT_OFFSET, /* in memory, at CFA + operand */
	CFI_IS_OFFSET,
	CFI_IN_REGISTER,
	CFI_AT_EXPRESSION, /* the operand is the address of an expression's length */
	CFI_IS_EXPRESSION,
};

/* How to get from a frame to its caller's, at one address. */
struct cfi_row {
	uint64_t cfa_register;
	uint64_t cfa_offset;
	uintptr_t cfa_expression; /* used instead of those two, unless 0 */
	uint64_t operand[REGISTER_COUNT];
	uint8_t place[REGISTER_COUNT];
};

bool cfi_row_at(const struct frame_description *description, uint64_t address, struct cfi_row *row);

/* Turns a frame's registers into its caller's. Returns -ENODATA if that needs a register whose
 * value is not known, and -EFAULT for any other failure. The registers are unchanged on failure. */
int cfi_apply(const struct cfi_row *row, struct memory_view *code, struct memory_view *stack,
	      struct registers *registers);

#endif
