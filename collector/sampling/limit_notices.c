#include "collector/sampling/limit_notices.h"
#include "collector/sampling/recording.h"
#include "shm/base/memory_limits.h"

#define MEMORY_CONSEQUENCE                                                                         \
	", so the profiler maps no more memory: new threads show as [unsampled], and other "       \
	"samples may be coarser or lost"

static const char *text_for(int error)
{
	switch (error) {
	case -LIMIT_ADDRESS_SPACE:
		return "what is left under the limit on address space is kept for the "
		       "program" MEMORY_CONSEQUENCE "; raise ulimit -v to profile all of it";
	case -LIMIT_DATA:
		return "what is left under the limit on data is kept for the "
		       "program" MEMORY_CONSEQUENCE "; raise ulimit -d to profile all of it";
	case -LIMIT_MAPPINGS:
		return "the program is near the limit on mappings" MEMORY_CONSEQUENCE
		       "; raise the sysctl vm.max_map_count to profile all of it";
	case -LIMIT_LOCKED_MEMORY:
		return "the program locks its memory and is at its limit on that" MEMORY_CONSEQUENCE
		       "; raise ulimit -l to profile all of it";
	default:
		return "the kernel has refused a request for memory; threads may show as "
		       "[unsampled], "
		       "and other samples may be coarser or lost";
	}
}

void limit_notice_memory(int error)
{
	recording_notice(text_for(error));
}

void limit_notice_timers(void)
{
	recording_notice(
		"timers count against the user's limit on pending signals, and what is left "
		"under it is kept for the program, so some threads show as [unsampled]; "
		"raise ulimit -i to profile all of them");
}
