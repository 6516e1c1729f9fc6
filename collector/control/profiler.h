/* Starts, pauses and ends profiling in this process, and carries it through fork and exit. Ordinary
 * threads only. */
#ifndef COLLECTOR_CONTROL_PROFILER_H
#define COLLECTOR_CONTROL_PROFILER_H

#include "collector/ringprof.h"
#include "shm/settings/settings.h"

#include <sys/types.h>

/* Runs at load, or earlier if another constructor calls us. False when ringprof is turned off. */
bool profiler_init(void);

/* Does all the preparation that can fail, and makes the ring in `folder`. Follow it with
 * profiler_begin or profiler_end. `from_exec` is true if profiling starts together with the
 * program. */
int profiler_open(const struct settings *settings, const char *folder, bool from_exec);
int profiler_begin(void);
/* Records the remaining time, and closes the ring. */
void profiler_end(void);

/* Writes to the ring what the collector is holding back. */
void profiler_flush(void);

/* Ends profiling permanently, so that the collector makes no further system call in this
 * process. */
void profiler_retire(void);

/* These give -ESRCH when there is no ring. */
int profiler_set_paused(bool paused);
int profiler_read_counters(struct ringprof_counters *counters);
/* 0 when there is no ring. */
enum unwinder_kind profiler_unwinder(void);

/* As fork(). The child starts its helper thread only once every fork handler has run. */
pid_t profiler_fork(void);

/* The process is in exit(). */
void profiler_on_exit(int status);
/* The process is in _exit(), perhaps from a signal handler. */
void profiler_on_sudden_exit(int status);

#endif
