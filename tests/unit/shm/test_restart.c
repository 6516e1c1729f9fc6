/* The rule for restarting a sibling exporter. */
#include "shm/session/restart.h"

#include <criterion/criterion.h>
#include <signal.h>

#define KILLED SIGKILL
#define EXITED(code) ((code) << 8)

static struct restart_history history;
static uint64_t now_ns = 1000 * NS_PER_SECOND;

static bool restarts_after(uint64_t life_ms, int status)
{
	uint64_t started_ns = now_ns;

	now_ns += life_ms * NS_PER_MS;
	return restart_is_allowed(&history, status, started_ns, now_ns);
}

/* Stops counting at 100. */
static unsigned count_restarts(uint64_t life_ms, int status)
{
	unsigned count = 0;

	while (count < 100 && restarts_after(life_ms, status))
		count++;
	return count;
}

Test(restart, a_fatal_error_is_final)
{
	cr_assert_not(restarts_after(60000, EXITED(SESSION_EXIT_FATAL)));
}

Test(restart, a_crash_loop_gets_five_restarts_however_the_exporter_dies)
{
	const int statuses[] = {KILLED, SESSION_EXIT_FATAL /* as a signal */, EXITED(1),
				EXITED(127)};

	for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++) {
		history = (struct restart_history){0};
		cr_assert_eq(count_restarts(1, statuses[i]), 5);
	}
}

Test(restart, the_slowest_crash_loop_ends_too)
{
	cr_assert_eq(count_restarts(9999, KILLED), 5);
}

Test(restart, an_exporter_that_lasts_ten_seconds_is_always_restarted)
{
	cr_assert_eq(count_restarts(10000, KILLED), 100);
}

Test(restart, one_long_run_clears_the_quick_deaths)
{
	for (int i = 0; i < 5; i++)
		cr_assert(restarts_after(1, KILLED));
	cr_assert(restarts_after(10000, KILLED));
	cr_assert_eq(count_restarts(1, KILLED), 5);
}

Test(restart, deaths_of_an_earlier_minute_do_not_count)
{
	cr_assert(restarts_after(20000, KILLED));
	cr_assert(restarts_after(57500, KILLED));
	/* Two more fall in the first minute, and five in the second. */
	cr_assert_eq(count_restarts(1000, KILLED), 2 + 5);
}
