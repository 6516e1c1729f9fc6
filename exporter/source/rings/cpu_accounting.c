#include "exporter/source/rings/cpu_accounting.h"
#include "shm/base/clock.h"

uint64_t ledger_thread_slack_ns(uint64_t period_ns)
{
	/* CPU timers fire only on the kernel's ticks, which may be 10 ms apart. */
	return 2 * period_ns + 20 * NS_PER_MS;
}

void ledger_raise_target(struct ledger *ledger, uint64_t cpu_ns)
{
	if (ledger->target_ns < cpu_ns)
		ledger->target_ns = cpu_ns;
}

uint64_t ledger_book_record(struct ledger *ledger, uint64_t weight_ns, uint64_t period_ns)
{
	/* A lighter record covers only time that was within the slack, so was never advanced. */
	if (weight_ns > ledger_thread_slack_ns(period_ns)) {
		uint64_t repaid_ns =
			weight_ns < ledger->advance_ns ? weight_ns : ledger->advance_ns;

		ledger->advance_ns -= repaid_ns;
		weight_ns -= repaid_ns;
	}
	ledger->accounted_ns += weight_ns;
	return weight_ns;
}

uint64_t ledger_book_unsampled(struct ledger *ledger, uint64_t slack_ns)
{
	if (ledger->target_ns <= ledger->accounted_ns ||
	    ledger->target_ns - ledger->accounted_ns <= slack_ns)
		return 0;

	uint64_t excess_ns = ledger->target_ns - ledger->accounted_ns - slack_ns;
	ledger->accounted_ns += excess_ns;
	ledger->advance_ns += excess_ns;
	return excess_ns;
}
