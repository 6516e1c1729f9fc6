/* Work that the helper thread does now and then. It runs on that thread, without the lock. Only
 * `run` must be given. */
#ifndef COLLECTOR_CONTROL_DUTY_H
#define COLLECTOR_CONTROL_DUTY_H

#include <stdint.h>

struct duty {
	/* Whoever started the thread waits for it. It comes again, after `end`, when the thread has
	 * stepped aside. `filter_count` changes when a seccomp filter may have come that we have
	 * not read, so that system calls must be probed anew. */
	void (*begin)(unsigned filter_count);
	/* Runs at once, and then again after as many nanoseconds as it returns. */
	uint64_t (*run)(void);
	void (*end)(void);
	/* On any thread: profiling goes on, but without the helper thread. */
	void (*abandon)(void);
};

#endif
