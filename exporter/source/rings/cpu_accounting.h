/*
 * Makes a host's profile add up to its CPU time. Records never weigh more than the CPU time really
 * used; what they leave uncovered is booked as [unsampled]. A record may yet come for some of that,
 * so the booking is an advance, which such a record pays back instead of counting twice.
 */
#ifndef EXPORTER_SOURCE_RINGS_CPU_ACCOUNTING_H
#define EXPORTER_SOURCE_RINGS_CPU_ACCOUNTING_H

#include <stdint.h>

/* Plain data, fit for a checkpoint. All zeros is a new ledger. */
struct ledger {
	uint64_t target_ns;    /* the most CPU time that the host is known to have used */
	uint64_t accounted_ns; /* what profiles hold for it, the advance included */
	uint64_t advance_ns;
};

/* What one sampled thread may have used without a record for it yet. */
uint64_t ledger_thread_slack_ns(uint64_t period_ns);

void ledger_raise_target(struct ledger *ledger, uint64_t cpu_ns);
/* Returns the part of a record's weight that the profile does not hold already. */
uint64_t ledger_book_record(struct ledger *ledger, uint64_t weight_ns, uint64_t period_ns);
/* Returns what is uncovered beyond `slack_ns`, for the caller to add as [unsampled]. */
uint64_t ledger_book_unsampled(struct ledger *ledger, uint64_t slack_ns);

#endif
