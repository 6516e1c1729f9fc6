/*
 * Unwinds with libunwind, when the `unwinder` setting asks for it.
 *
 * libunwind's local interface takes the loader's lock, and linking it replaces the host's exception
 * runtime. So we load it privately and use its remote interface. That still takes locks inside, so
 * a try-lock of ours admits one handler at a time, and none ever waits.
 */
#ifndef COLLECTOR_UNWIND_LIBUNWIND_MODE_H
#define COLLECTOR_UNWIND_LIBUNWIND_MODE_H

#include "collector/unwind/unwind.h"

/* Ordinary thread. Returns -ELIBACC if the library is missing, or lacks a function that we need. */
int libunwind_mode_load(void);
/* Safe in a handler. Returns false if another thread holds the try-lock, or libunwind stops short
 * of the root. The caller then uses another unwinder. */
bool libunwind_mode_unwind(const struct registers *registers, struct stack_bounds bounds,
			   struct stack_trace *trace);

/* Safe anywhere. Whether the calling thread is inside libunwind_mode_unwind(). */
bool libunwind_mode_is_inside(void);

/* Call these around a fork, so that the child inherits none of libunwind's locks held. Pass the
 * first one's result to the second. If a handler was still inside libunwind at the fork, the
 * try-lock stays held in the child for good. */
bool libunwind_mode_before_fork(void);
void libunwind_mode_after_fork(bool was_locked_by_us);

#endif
