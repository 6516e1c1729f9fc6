#include "collector/heap/shared.h"

_Thread_local struct heap_thread ringprof_private_heap_thread;
_Atomic uint32_t ringprof_private_heap_interval = HEAP_UNDECIDED;

void ringprof_heap_mute(void)
{
	ringprof_private_heap_thread.muted++;
}

void ringprof_heap_unmute(void)
{
	if (ringprof_private_heap_thread.muted)
		ringprof_private_heap_thread.muted--;
}
