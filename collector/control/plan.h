/* What the settings mean for this process's ring. */
#ifndef COLLECTOR_CONTROL_PLAN_H
#define COLLECTOR_CONTROL_PLAN_H

#include "collector/sampling/recording.h"
#include "shm/settings/settings.h"

/* `from_exec`: the program is only now starting. */
void plan_recording(struct recording_plan *plan, const struct settings *settings,
		    const char *folder, bool from_exec);

#endif
