/*
 * The hosts and the totals at one moment, for `ringprof status` and /metrics. The drain thread
 * makes a view when another thread asks for one, and publishes it by RCU, so it never waits.
 */
#ifndef EXPORTER_SERVICE_STATUS_VIEW_H
#define EXPORTER_SERVICE_STATUS_VIEW_H

#include "exporter/service/mailbox.h"
#include "exporter/sink/tallies.h"
#include "exporter/source/rings/ring_folder.h"
#include "shm/settings/settings.h"

#include <urcu/urcu-bp.h>

/* It never changes once it is published. */
struct status_view {
	struct rcu_head rcu;
	uint64_t made_ns;                         /* CLOCK_MONOTONIC */
	struct tally tallies[PROFILE_TYPE_COUNT]; /* these two are as in struct tallies */
	struct profile_values no_lane;
	struct ring_folder_status rings;
	size_t host_count;
	struct tally (*host_tallies)[PROFILE_TYPE_COUNT]; /* in the order of `hosts` */
	struct host_state hosts[];
};

struct status_feed;

/* All three are borrowed. Once `stop_fd` is readable, nobody waits for a new view. */
struct status_feed *status_feed_new(const struct settings *settings, struct mailbox *mailbox,
				    int stop_fd);
/* When no other thread is left to use it. Accepts NULL. */
void status_feed_free(struct status_feed *feed);

/* For the drain thread. */

const struct sink *status_feed_sink(struct status_feed *feed);
/* Call it before and after each sleep. `uncommitted` counts the windows that wait for the output
 * thread. */
void status_feed_note_progress(struct status_feed *feed, bool is_awake, unsigned uncommitted);
/* Makes a view if one is asked for. Returns when to call again, on CLOCK_MONOTONIC. That is 0 if it
 * has read the rings, which changes when they are due. */
uint64_t status_feed_poll(struct status_feed *feed, struct ring_folder *rings);

/* For the other threads. */

/* Call it before asking for a view whose memory figures you will use. Unless someone does so now
 * and then, or a capture takes them, none are gathered. */
void status_feed_want_memory(struct status_feed *feed);
/* A view from after the call, or the latest if the drain thread takes over a second to make one.
 * It is valid until status_view_put, and the caller must not wait meanwhile. */
const struct status_view *status_view_get(struct status_feed *feed);
void status_view_put(void);
/* Says which thread is stuck, or returns NULL. */
const char *status_feed_stuck(struct status_feed *feed);

#endif
