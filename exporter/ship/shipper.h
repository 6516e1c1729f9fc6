/* The thread that sends requests to the server, and retries them with back-off. */
#ifndef EXPORTER_SHIP_SHIPPER_H
#define EXPORTER_SHIP_SHIPPER_H

#include "exporter/ship/delivery.h"
#include "exporter/ship/spool.h"
#include "shm/settings/settings.h"

struct shipper;

/* Starts with what the spool holds, and publishes its counters to `delivery`; each may be NULL. All
 * is borrowed until shipper_free. Logs why it failed. */
int shipper_new(const struct settings *settings, struct spool *spool, struct delivery *delivery,
		struct shipper **out);
/* Returns promptly, even in mid-request. Unsent requests stay in the spool if that outlives the
 * exporter, and are otherwise dropped. Either is logged. */
void shipper_free(struct shipper *shipper);

/* Any thread; never waits. Takes the request. When too many bytes are waiting, the oldest request
 * is dropped.
 */
void shipper_submit(struct shipper *shipper, struct request *request);
/* The same for a batch that is not empty. */
void shipper_submit_batch(struct shipper *shipper, struct batch *batch);

/* Runs on the shipper's thread. `failure` is NULL when all was delivered, else the cause in words.
 */
typedef void shipper_flushed(void *context, const char *failure);
/* Any thread; never waits. Cuts the back-off short, and calls `done` exactly once: when every
 * request submitted so far is delivered or dropped, or at `deadline_ns` on CLOCK_MONOTONIC. */
void shipper_flush(struct shipper *shipper, uint64_t deadline_ns, shipper_flushed *done,
		   void *context);

/* Sends one request that stores nothing, to learn whether the server answers and accepts our
 * credentials. On failure `error` names the cause. Otherwise it is empty, or holds a warning. */
int shipper_probe(const struct settings *settings, struct error *error);

#endif
