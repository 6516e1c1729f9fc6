/*
 * Unwinding by libunwind. Its local interface takes the loader's lock, and linking it replaces the
 * host's exception runtime, so it is loaded privately and driven through its remote interface.
 * That still has locks inside. A gate admits one handler at a time, so none ever waits on them.
 */
#ifndef COLLECTOR_UNWIND_LIBUNWIND_MODE_H
#define COLLECTOR_UNWIND_LIBUNWIND_MODE_H

#include "collector/unwind/unwind.h"

/* Ordinary thread. -ELIBACC when the library is missing or unfit. */
int libunwind_mode_load(void);
/* For handlers. False when the gate is shut, or libunwind stops short of the root: the caller
 * then unwinds in another way. */
bool libunwind_mode_unwind(const struct registers *registers, struct stack_bounds bounds,
			   struct stack_trace *trace);

/* Safe anywhere. Whether the calling thread is in that function. */
bool libunwind_mode_is_inside(void);

/* Around fork, so that the child inherits no lock held. Pass the first's answer to the second.
 * A child that is forked with a handler inside keeps the gate shut. */
bool libunwind_mode_before_fork(void);
void libunwind_mode_after_fork(bool was_locked_by_us);

#endif
