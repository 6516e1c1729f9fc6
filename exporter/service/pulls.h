/* The sink that makes profiles on request, for `ringprof top` and /debug/pprof. Each pull fills a
 * window of its own, so the other outputs don't notice it. For the drain thread. */
#ifndef EXPORTER_SERVICE_PULLS_H
#define EXPORTER_SERVICE_PULLS_H

#include "exporter/service/drain.h"
#include "exporter/service/mailbox.h"
#include "exporter/service/output_thread.h"

struct pulls;

/* All is borrowed. It adds itself to the sinks of the drain's rings. */
struct pulls *pulls_new(const struct settings *settings, struct drain *drain,
			struct output_thread *output);
/* After the output thread has stopped. Pulls that are under way get no answer. Accepts NULL. */
void pulls_free(struct pulls *pulls);

/* Takes a MESSAGE_PULL. */
void pulls_begin(struct pulls *pulls, struct message *message);
/* Ends those that are due. Returns when to call again, on CLOCK_MONOTONIC. That is 0 if it has read
 * the rings, which changes when they are due. */
uint64_t pulls_poll(struct pulls *pulls);

#endif
