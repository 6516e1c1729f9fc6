/* What happens when the library is loaded, and when the process exits. */
#ifndef COLLECTOR_CONTROL_LAUNCH_H
#define COLLECTOR_CONTROL_LAUNCH_H

#include <stdbool.h>

/* Runs as a constructor, or sooner if another constructor calls into the library. Starts profiling
 * if the library was preloaded. False when RINGPROF_ENABLED turns everything off. */
bool launch_once(void);
/* Whether preloading started profiling. The program then can't configure or stop it. */
bool launch_started_profiling(void);

/* Serializes the calls that start, stop and flush, keeps the caller from being cancelled in one,
 * and keeps what they allocate out of the heap profile. */
int launch_lock_control(void);
void launch_unlock_control(int cancel_state);

#endif
