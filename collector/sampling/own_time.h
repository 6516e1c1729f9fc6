/*
 * The CPU time that is ours and not the host's, which profiles show as [ringprof]: the helper
 * thread's, our share of a process's start, and ticks that land in our code. The helper thread is
 * in no list of threads. Under the lock, unless noted.
 */
#ifndef COLLECTOR_SAMPLING_OWN_TIME_H
#define COLLECTOR_SAMPLING_OWN_TIME_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* With the recording open. Time that no thread's record covers. */
void own_time_record(uint64_t weight_ns);

/* On the helper thread. */
void own_time_begin_thread(void);
void own_time_end_thread(void);
/* Books what the helper thread has used, if that is worth a record. */
void own_time_refresh(void);
/* Books all that it has used. */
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
/* Safe in a handler. Whether a tick has landed in our own work. */
bool own_time_is_interrupted(const ucontext_t *context);
/* Safe in a handler. */
bool own_time_is_bindings_frame(uint64_t frame);

#endif
