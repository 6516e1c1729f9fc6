#include "collector/memory/jemalloc.h"
#include "collector/base/error.h"

#include <errno.h>
#include <stdatomic.h>

static ringprof_mallctl *_Atomic control;

ringprof_mallctl *jemalloc_control(void)
{
	return atomic_load(&control);
}

int ringprof_jemalloc_register(ringprof_mallctl *mallctl)
{
	if (!mallctl)
		return error_set_fixed(-EINVAL, "mallctl must not be NULL");
	atomic_store(&control, mallctl);
	return 0;
}
