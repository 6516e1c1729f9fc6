/* Downloads debug files from debuginfod servers, each in a child process of its own. Any thread. */
#ifndef EXPORTER_SYMBOLIZE_DOWNLOADS_H
#define EXPORTER_SYMBOLIZE_DOWNLOADS_H

#include "exporter/symbolize/protocol.h"

enum {
	DOWNLOADS_REMEMBERED = 256
};

struct downloads;

/* How much one thread has waited for downloads. Each thread has an allowance of its own. */
struct download_waiter {
	const _Atomic uint64_t *deadline_ns;
	uint64_t period_start_ns;
	int64_t allowance_ns;                    /* what is left of it in this period */
	uint32_t last_met[DOWNLOADS_REMEMBERED]; /* for each slot, a download's serial number */
};

struct downloads *downloads_new(void);
void downloads_free(struct downloads *downloads);
/* `deadline_ns` is borrowed. */
void download_waiter_init(struct download_waiter *waiter, const _Atomic uint64_t *deadline_ns);

/* Collects the downloads that have ended, and starts queued ones. Never waits for a server. */
void downloads_advance(struct downloads *downloads);
/* The file's path, for free(), or NULL if it is not here yet. The first call for an id starts the
 * download, and each waiter's first call may wait briefly for it. */
char *downloads_fetch(struct downloads *downloads, struct download_waiter *waiter,
		      const struct build_id *id);

#endif
