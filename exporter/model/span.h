/* What identifies and names the span of an EVENT_SPAN. */
#ifndef EXPORTER_MODEL_SPAN_H
#define EXPORTER_MODEL_SPAN_H

#include "exporter/model/event.h"

/* The same in a span's event and in the tags of its samples. It has no padding. */
struct span_key {
	uint64_t start_ns; /* as the host saw it, even in a replay that shifts times */
	uint64_t place;
};

static inline struct span_key span_key_of(struct span_ref ref)
{
	return (struct span_key){ref.start_ns, ref.slot | (uint64_t)ref.salt << 16};
}

/* By start. */
static inline int span_key_compare(struct span_key a, struct span_key b)
{
	if (a.start_ns != b.start_ns)
		return a.start_ns < b.start_ns ? -1 : 1;
	return (a.place > b.place) - (a.place < b.place);
}

static inline uint64_t span_duration_ns(const struct event *span)
{
	return span->time_ns - span->since_ns;
}

struct span_names {
	/* In hex. A request, which has no id from a tracer, gets one that is made from its key. */
	char id[2 * TAG_SPAN_ID_BYTES + 1];
	char trace_id[2 * TAG_TRACE_ID_BYTES + 1]; /* may be empty */
	/* The tag `route`, `http.route`, `action` or `span_name`, whichever comes first here. The
	 * host's own bytes, which need not be UTF-8. May be empty. */
	char route[TAG_MAX_VALUE_BYTES + 1];
};

void span_get_names(const struct event *span, struct span_names *names);

struct span_times {
	uint64_t cpu_ns; /* may exceed its duration, if several threads worked for it */
	uint64_t waiting_ns;
};

/* Returns false when the span's CPU time is not known. */
bool span_get_times(const struct event *span, struct span_times *times);

/* A record has the tags of its start and of its end, each with up to 8 refs. */
#define SPAN_MAX_EARLIER 16

/* The earlier spans that its tags refer to, latest first: those around it, and siblings that its
 * thread had left. Returns how many there are. */
size_t span_get_earlier(const struct event *span, struct span_key keys[SPAN_MAX_EARLIER]);

#endif
