/* Replaces libunwind_mode.c in a build without libunwind's headers. */
#include "collector/base/last_error.h"
#include "collector/unwind/libunwind_mode.h"

int libunwind_mode_load(void)
{
	return last_error_set_fixed(
		-ELIBACC, "unwinder: this collector was built without libunwind; use eh-frame");
}

bool libunwind_mode_unwind(const struct registers *registers, struct stack_bounds bounds,
			   struct stack_trace *trace)
{
	(void)registers;
	(void)bounds;
	(void)trace;
	return false;
}

bool libunwind_mode_is_inside(void)
{
	return false;
}

bool libunwind_mode_before_fork(void)
{
	return false;
}

void libunwind_mode_after_fork(bool was_locked_by_us)
{
	(void)was_locked_by_us;
}
