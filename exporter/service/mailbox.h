/*
 * Where other threads meet the drain thread, which never waits for them. It publishes views by RCU
 * and takes errands from a wait-free queue, and does neither unless asked.
 */
#ifndef EXPORTER_SERVICE_MAILBOX_H
#define EXPORTER_SERVICE_MAILBOX_H

#include "exporter/service/drain.h"
#include "exporter/service/status_view.h"

#define LIVE_MAX_ERRANDS 16

struct live;

/* `stop_fd` is borrowed. Once it is readable, whoever waits here gives up with -ESHUTDOWN. */
int live_new(const struct settings *settings, int stop_fd, struct live **out);
/* When no other thread is left to use it. */
void live_free(struct live *live);

/* For the drain thread. */

/* Call live_work when this is readable. */
int live_wake_fd(const struct live *live);
/* Both ends of each spell of work. */
void live_wake(struct live *live, struct drain_stage *drain);
void live_rest(struct live *live, const struct drain_stage *drain);
/* Lowers `next_ns` to when it has more to do. Returns whether a new flush is wanted. */
bool live_work(struct live *live, struct drain_stage *drain, struct output_stage *output,
	       uint64_t *next_ns);
void live_flushed(struct live *live, uint64_t window_serial, const char *failure);

/* For the others. */

/* A view from after the call, or the latest if the drain thread takes over a second to make one.
 * It is valid until live_read_end, and the caller must not wait meanwhile. */
const struct live_view *live_read_begin(struct live *live);
void live_read_end(void);
/* Says which stage is stuck, or returns NULL. */
const char *live_trouble(struct live *live);

/* These two fail with -EBUSY past LIVE_MAX_ERRANDS, and fill in `error`. */
int live_flush(struct live *live, struct error *error);
/* The samples of the next `duration_ns` and what is in use after it, named: those of `types`, which
 * is not empty. `app` is "" for all hosts. Without a duration, the allocations are all that the
 * hosts have made, ended ones too. */
int live_profile(struct live *live, unsigned types, uint64_t duration_ns, const char *app,
		 bool labels_hosts, struct profile **out, struct error *error);
/* -ENOENT when none of the hosts in such a profile records what is to be measured. */
int live_check_recorded(const struct profile *profile, const struct measure *measure,
			struct error *error);

#endif
