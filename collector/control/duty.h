/* Work that the helper thread does now and then. All three run on that thread, without the lock. */
#ifndef COLLECTOR_CONTROL_DUTY_H
#define COLLECTOR_CONTROL_DUTY_H

#include <stdint.h>

struct duty {
	/* May be NULL. Whoever started the thread waits for it. `filter_count` changes whenever the
	 * host may have installed another seccomp filter. */
	void (*begin)(unsigned filter_count);
	/* Runs at once, and then again after as many nanoseconds as it returns. */
	uint64_t (*run)(void);
	void (*end)(void); /* may be NULL */
};

#endif
