/*
 * Lets an exporter pause, resume or set the rate of a host that has no helper thread, and so no
 * socket. The exporter writes one word into the ring's status. The host serves it at its next tick,
 * which comes as soon as it uses a little CPU time, and then copies the word to `served_request`.
 */
#ifndef SHM_RING_RING_REQUEST_H
#define SHM_RING_RING_REQUEST_H

#include "shm/ring/layout.h"

struct ring_request {
	uint16_t rate_hz; /* 0 leaves it as it is */
	uint8_t state;    /* SEGMENT_RUNNING or SEGMENT_PAUSED; 0 leaves it as it is */
	uint8_t serial;   /* differs from that of the request before */
};

union ring_request_word {
	struct ring_request request;
	uint32_t word;
};

/* The exporter's side. Merges with a request that is still waiting. -ENOTCONN if the host takes no
 * requests this way. */
int ring_request_leave(const char *folder, const uint8_t id[SEGMENT_ID_BYTES],
		       struct ring_request request);

#endif
