#include "exporter/source/rings/cpu_accounting.h"

void cpu_account_raise_used(struct cpu_account *account, uint64_t cpu_ns)
{
	if (account->used_ns < cpu_ns)
		account->used_ns = cpu_ns;
}

uint64_t cpu_account_add_record(struct cpu_account *account, uint64_t weight_ns, uint64_t period_ns)
{
	/* A lighter record covers only time within the slack, which was never made [unsampled]. */
	if (weight_ns > cpu_thread_slack_ns(period_ns)) {
		uint64_t repaid_ns =
			weight_ns < account->advance_ns ? weight_ns : account->advance_ns;

		account->advance_ns -= repaid_ns;
		weight_ns -= repaid_ns;
	}
	account->accounted_ns += weight_ns;
	return weight_ns;
}

uint64_t cpu_account_add_unsampled(struct cpu_account *account, uint64_t slack_ns)
{
	if (account->used_ns <= account->accounted_ns ||
	    account->used_ns - account->accounted_ns <= slack_ns)
		return 0;

	uint64_t excess_ns = account->used_ns - account->accounted_ns - slack_ns;
	account->accounted_ns += excess_ns;
	account->advance_ns += excess_ns;
	return excess_ns;
}
