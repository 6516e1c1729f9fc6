/* Evaluates the DWARF expressions that unwind rules use in PLTs, realigned stacks and hand-written
 * cryptography. Branches are not supported, so evaluation always ends. Safe in a handler. */
#ifndef COLLECTOR_UNWIND_DWARF_EXPRESSION_H
#define COLLECTOR_UNWIND_DWARF_EXPRESSION_H

#include "collector/unwind/memory_view.h"
#include "collector/unwind/registers.h"

struct expression_inputs {
	struct memory_view *code; /* holds the expression */
	struct memory_view *stack;
	const struct registers *registers;
};

/* `expression` is the address of the length that precedes it. `*first` is pushed before evaluation,
 * unless `first` is NULL. Errors are those of cfi_apply(). */
int expression_evaluate(uintptr_t expression, const struct expression_inputs *inputs,
			const uint64_t *first, uint64_t *result);

#endif
