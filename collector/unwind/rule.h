/* An unwind rule: how to get from a frame to its caller's. It is packed into one word, so that it
 * can be cached without a lock. */
#ifndef COLLECTOR_UNWIND_RULE_H
#define COLLECTOR_UNWIND_RULE_H

#include "collector/unwind/cfi.h"

#define RULE_MAX_SLOT 1023
#define RULE_MAX_CFA_OFFSET ((1 << 25) - 1)

enum rule_kind {
	RULE_SIMPLE = 1, /* fully described by the fields of union rule */
	RULE_ROOT,       /* the frame has no caller */
	RULE_SIGNAL,     /* the kernel's trampoline: the caller's registers are on the stack */
	RULE_COMPLEX,    /* does not fit in a word: run the CFI program each time */
	RULE_NONE,       /* no unwind information */
};

enum rule_base {
	RULE_FROM_SP,
	RULE_FROM_FP,
	RULE_FROM_SPARE
};

union rule {
	uint64_t word;
	struct {
		uint64_t kind : 3;
		uint64_t base : 2;
		/* Where registers were saved, in words from the CFA. 0: still in the register. */
		int64_t return_slot : 11;
		int64_t fp_slot : 11;
		int64_t spare_slot : 11;
		int64_t cfa_offset : 26;
	};
};

/* Safe in a handler. Works out the rule for a frame in a module. Returns true if it has also filled
 * in `row`, which it always has for RULE_COMPLEX. */
bool rule_derive(struct memory_view *code, uintptr_t eh_frame_header,
		 const struct registers *registers, union rule *rule, struct cfi_row *row);
/* Safe in a handler. */
bool rule_is_signal_trampoline(struct memory_view *code, uint64_t pc);

#endif
