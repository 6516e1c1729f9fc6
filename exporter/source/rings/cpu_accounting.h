/*
 * Makes a host's profile add up to its CPU time. Records never weigh more than the CPU time really
 * used, and what they leave uncovered becomes [unsampled]. A late record may still arrive for some
 * of that. So [unsampled] time is an advance, which such a record pays back instead of counting
 * twice.
 */
#ifndef EXPORTER_SOURCE_RINGS_CPU_ACCOUNTING_H
#define EXPORTER_SOURCE_RINGS_CPU_ACCOUNTING_H

#include "exporter/model/host.h"

/* Plain data, fit for a checkpoint. All zeros is a new account. */
struct cpu_account {
	uint64_t used_ns;      /* the most CPU time that the host is known to have used */
	uint64_t accounted_ns; /* what profiles hold for it, the advance included */
	uint64_t advance_ns;
};

void cpu_account_raise_used(struct cpu_account *account, uint64_t cpu_ns);
/* Returns the part of a record's weight that the profile does not hold already. */
uint64_t cpu_account_add_record(struct cpu_account *account, uint64_t weight_ns,
				uint64_t period_ns);
/* Returns what is uncovered beyond `slack_ns`, for the caller to emit as [unsampled]. */
uint64_t cpu_account_add_unsampled(struct cpu_account *account, uint64_t slack_ns);

#endif
