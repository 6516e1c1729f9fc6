/*
 * Accounts for the profiler's own CPU time, which profiles show as [ringprof]: the helper thread's
 * time, our share of a process's start, and ticks that land in our code. The helper thread is not
 * in the registry. Call under the lock, unless noted.
 */
#ifndef COLLECTOR_SAMPLING_OWN_TIME_H
#define COLLECTOR_SAMPLING_OWN_TIME_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* With the recording open. Writes a record for our time that no thread's record covers. */
void own_time_record(uint64_t weight_ns);

/* On the helper thread. */
void own_time_begin_thread(void);
void own_time_end_thread(void);
/* Records the helper thread's time, if there is enough of it. */
void own_time_refresh(void);
/* Records all of the helper thread's time. */
void own_time_flush(void);
/* As sampling starts and stops. */
void own_time_resume(void);
void own_time_pause(void);
/* In a forked child. */
void own_time_forget(void);

/* Safe anywhere. */
bool own_time_has_thread(void);
bool own_time_is_of_thread(uint32_t tid);

/* The module with this address is a language binding, so its time is ours too. */
void own_time_add_binding(uintptr_t address);
/* Safe in a handler. Whether this tick interrupted our own work. */
bool own_time_is_interrupted(const ucontext_t *context);
/* Safe in a handler. */
bool own_time_is_bindings_frame(uint64_t frame);

#endif
