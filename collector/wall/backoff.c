#include "collector/wall/backoff.h"
#include "collector/base/kernel.h"

/* Longer than the waits that make a request slow, so that these keep their sharp edges. */
#define STILL_NS (2500 * NS_PER_MS)
/* The same for a process whose threads wake now and then, only to wait again. */
#define HEARTBEATS_NS (10 * NS_PER_SECOND)

static _Atomic uint64_t last_ran_ns;
static uint64_t last_worked_ns;

_Atomic(void (*)(void)) backoff_wake;
static _Atomic uint64_t roused_ns;

static uint64_t latest(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

void backoff_reset(uint64_t now_ns)
{
	last_ran_ns = now_ns;
	last_worked_ns = now_ns;
	atomic_store(&backoff_wake, NULL);
}

void backoff_note(enum thread_activity activity, uint64_t now_ns)
{
	if (activity != ACTIVITY_NONE)
		last_ran_ns = now_ns;
	if (activity == ACTIVITY_WORK)
		last_worked_ns = now_ns;
}

uint64_t backoff_pause_ns(uint64_t now_ns, uint64_t usual_ns, void (*wake)(void))
{
	uint64_t begins_ns = latest(last_ran_ns, roused_ns) + STILL_NS;
	uint64_t despite_heartbeats_ns = latest(last_worked_ns, roused_ns) + HEARTBEATS_NS;

	if (despite_heartbeats_ns < begins_ns)
		begins_ns = despite_heartbeats_ns;
	atomic_store(&backoff_wake, now_ns > begins_ns ? wake : NULL);
	/* Each pause is as long as all those before it. */
	return now_ns > begins_ns ? usual_ns + now_ns - begins_ns : 0;
}

uint64_t backoff_still_since_ns(void)
{
	uint64_t since_ns = last_ran_ns;

	return backoff_is_on() && kernel_clock_ns(CLOCK_MONOTONIC) > since_ns + STILL_NS ? since_ns
											 : 0;
}

void backoff_end(void)
{
	void (*wake)(void) = atomic_exchange(&backoff_wake, NULL);

	if (!wake)
		return;
	atomic_store(&roused_ns, kernel_clock_ns(CLOCK_MONOTONIC));
	wake();
}

uint64_t backoff_roused_ns(void)
{
	return atomic_load(&roused_ns);
}

bool backoff_is_on(void)
{
	return atomic_load(&backoff_wake) != NULL;
}
