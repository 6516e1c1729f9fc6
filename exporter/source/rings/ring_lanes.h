/* The part of a host's poll that reads its lanes into a window. */
#ifndef EXPORTER_SOURCE_RINGS_RING_LANES_H
#define EXPORTER_SOURCE_RINGS_RING_LANES_H

#include "exporter/source/rings/ring_source.h"

/* Two years, or 64 PiB. More than that at one go is damage, and could overflow sums shared with
 * others. */
#define HOST_MAX_STEP (UINT64_C(1) << 56)

/* Also sets the host's poll interval. */
int host_drain_lanes(struct host *host, struct window *window);

#endif
