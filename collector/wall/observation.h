/* A stack and tags that a thread was seen with. Safe in a handler. */
#ifndef COLLECTOR_WALL_OBSERVATION_H
#define COLLECTOR_WALL_OBSERVATION_H

#include "collector/sampling/stack.h"

/* In memory, the tags follow the frames. They are a record's tags, without thread_state. */
struct observation {
	uint16_t frame_count;
	uint16_t tag_bytes;
	uint8_t flags;
	uint64_t frames[];
};

#define OBSERVATION_BYTES(frame_count, tag_bytes)                                                  \
	(sizeof(struct observation) + (frame_count) * sizeof(uint64_t) + (((tag_bytes) + 7) & ~7UL))
#define OBSERVATION_MAX_BYTES OBSERVATION_BYTES(SEGMENT_MAX_DEPTH, STACK_MAX_TAG_BYTES)

/* The same, in memory that belongs to someone else. */
struct observation_view {
	struct stack_trace trace;
	const uint8_t *tags;
	int tag_bytes; /* negative when the tags could not be read */
};

static inline struct observation_view observation_view(struct observation *observation)
{
	return (struct observation_view){
		.trace = {.frames = observation->frames,
			  .count = observation->frame_count,
			  .flags = observation->flags},
		.tags = (const uint8_t *)(observation->frames + observation->frame_count),
		.tag_bytes = observation->tag_bytes,
	};
}

static inline void observation_fill(struct observation *observation,
				    const struct observation_view *view)
{
	*observation = (struct observation){.frame_count = (uint16_t)view->trace.count,
					    .tag_bytes = (uint16_t)view->tag_bytes,
					    .flags = view->trace.flags};
	memcpy(observation->frames, view->trace.frames, view->trace.count * sizeof(uint64_t));
	memcpy(observation->frames + view->trace.count, view->tags, (size_t)view->tag_bytes);
}

static inline bool observation_equals(const struct observation *observation,
				      const struct observation_view *view)
{
	size_t count = observation->frame_count;

	return count == view->trace.count && observation->tag_bytes == view->tag_bytes &&
	       observation->flags == view->trace.flags &&
	       memcmp(observation->frames, view->trace.frames, count * sizeof(uint64_t)) == 0 &&
	       memcmp(observation->frames + count, view->tags, observation->tag_bytes) == 0;
}

#endif
