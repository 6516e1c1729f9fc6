/* Turns the settings into the plan for this process's ring. */
#ifndef COLLECTOR_CONTROL_PLAN_H
#define COLLECTOR_CONTROL_PLAN_H

#include "collector/sampling/recording.h"
#include "shm/settings/settings.h"

/* `from_exec` is true if profiling starts together with the program. */
void plan_recording(struct recording_plan *plan, const struct settings *settings,
		    const char *folder, bool from_exec);

#endif
