/*
 * Decides whether the host can spare another timer. Each timer counts against RLIMIT_SIGPENDING,
 * together with the timers and queued signals of all of the user's processes. Call under the lock,
 * unless noted.
 */
#ifndef COLLECTOR_SAMPLING_TIMER_QUOTA_H
#define COLLECTOR_SAMPLING_TIMER_QUOTA_H

#include <stdbool.h>
#include <stdint.h>

/* `held` is how many we have already. */
bool timer_quota_allows(uint32_t held);
/* Call when the host or the collector has reached the limit. */
void timer_quota_note_shortage(void);
/* Any thread. For a seccomp filter that forbids read(). Only our own share is checked from then on.
 */
void timer_quota_avoid_proc(void);

#endif
