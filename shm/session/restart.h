/* Decides whether a sibling exporter that has died is started again. `ringprof run` and the
 * collector's supervisor both use this rule. */
#ifndef SHM_SESSION_RESTART_H
#define SHM_SESSION_RESTART_H

#include "shm/base/clock.h"
#include "shm/session/session.h"

#include <sys/wait.h>

#define RESTART_MAX_DEATHS 5
#define RESTART_QUICK_DEATH_NS (10 * NS_PER_SECOND)
#define RESTART_PERIOD_NS (60 * NS_PER_SECOND)

/* Starts as all zeros. */
struct restart_history {
	unsigned quick_deaths; /* in a row, each soon after the exporter's start */
	unsigned period_deaths;
	uint64_t period_start_ns; /* the time of the period's first death */
};

/*
 * Adds a death to the history. `status` is from wait(), and the times are on CLOCK_MONOTONIC.
 * Returns false if the exporter reported a fatal error, or is in a crash loop: both counts are over
 * RESTART_MAX_DEATHS.
 *
 * The collector's supervisor calls this after it has unmapped libc and any sanitizer's runtime, so
 * it must call nothing.
 */
__attribute__((no_sanitize("address", "undefined"), no_stack_protector)) static inline bool
restart_is_allowed(struct restart_history *history, int status, uint64_t started_ns,
		   uint64_t died_ns)
{
	if (WIFEXITED(status) && WEXITSTATUS(status) == SESSION_EXIT_FATAL)
		return false;
	if (history->period_deaths == 0 || died_ns - history->period_start_ns > RESTART_PERIOD_NS) {
		history->period_deaths = 0;
		history->period_start_ns = died_ns;
	}
	history->period_deaths++;
	history->quick_deaths =
		died_ns - started_ns < RESTART_QUICK_DEATH_NS ? history->quick_deaths + 1 : 0;
	return history->quick_deaths <= RESTART_MAX_DEATHS ||
	       history->period_deaths <= RESTART_MAX_DEATHS;
}

#endif
