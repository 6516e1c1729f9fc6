/*
 * The one stream through the exporter. A source (a ring, a capture, another tool's file) emits
 * events to a list of sinks, and each sink takes the kinds that it cares about. An event, and all
 * that it points to, is valid only during the call.
 */
#ifndef EXPORTER_MODEL_EVENT_H
#define EXPORTER_MODEL_EVENT_H

#include "exporter/model/host.h"
#include "exporter/model/measure.h"
#include "shm/ring/span_layout.h"

enum event_kind {
	/* These three carry weight. */
	EVENT_SAMPLE,
	EVENT_LOST,      /* records that were overwritten, or that found no lane */
	EVENT_UNSAMPLED, /* CPU time that no record covers */
	/* A reading of the live heap is the host's samples of a gauge type with one time, followed
	 * by this. */
	EVENT_READING_END,
	EVENT_READING_CAVEAT, /* comes before a reading, or in place of one */
	EVENT_MEMORY_FIGURES,
	EVENT_HOST_BEGAN, /* its ring was found for the first time */
	EVENT_HOST_POLLED,
	EVENT_HOST_ENDED,
	EVENT_IMPORTED_SAMPLE, /* from another tool's file. It has no host, and no time */
	/* A span or a request, from `since_ns` to `time_ns`. span.h finds its ids and its route
	 * among its tags. `tid` is the thread on which it ended, or if it is open, began. It stands
	 * for `size.records` spans, which is more than one in a flood. A ring emits a span that is
	 * open again and again, but a replay only once. */
	EVENT_SPAN,
	EVENT_SPANS_LOST, /* `size.records` of them were overwritten */
};

/* A set of kinds has one bit for each. */
#define EVENT_BIT(kind) (1U << (kind))
#define EVENTS_WITH_WEIGHT                                                                         \
	(EVENT_BIT(EVENT_SAMPLE) | EVENT_BIT(EVENT_LOST) | EVENT_BIT(EVENT_UNSAMPLED))

#define EVENTS_OF_SPANS (EVENT_BIT(EVENT_SPAN) | EVENT_BIT(EVENT_SPANS_LOST))

/* All that a profile is made from: the weight, the bounds of readings, and the hosts' lives. */
#define EVENTS_OF_PROFILES                                                                         \
	(EVENTS_WITH_WEIGHT | EVENT_BIT(EVENT_READING_END) | EVENT_BIT(EVENT_READING_CAVEAT) |     \
	 EVENT_BIT(EVENT_HOST_BEGAN) | EVENT_BIT(EVENT_HOST_POLLED) | EVENT_BIT(EVENT_HOST_ENDED))

/* Not a kind, but a sink may ask for it like one: heap readings between those of the intervals. */
#define EVENTS_INTERIM_READINGS (1U << 31)

/* A lane's running totals. Every reader of a ring gets the same, so they tell a record that was
 * read twice from two records that are alike. */
struct lane_totals {
	uint64_t records;
	uint64_t weight;
};

/* Events that come from no lane of the ring are numbered as if they came from one of these. Stored
 * in captures. */
enum pseudo_lane {
	LANE_DROPPED_CPU = SEGMENT_MAX_LANES,
	LANE_UNSAMPLED, /* counts a record for each nanosecond */
	LANE_BEFORE_RING,
	LANE_UNNUMBERED, /* its events are never taken for duplicates */
};

/* The pseudo-lane of a type's dropped records, or of a gauge's readings. */
static inline uint32_t lane_of_type(enum profile_type type)
{
	return type == PROFILE_CPU ? LANE_DROPPED_CPU : LANE_UNNUMBERED + type;
}

/* The lane of an EVENT_READING_END that was taken for captures alone, between a server's. */
#define LANE_INTERIM_READING LANE_UNNUMBERED

/* What a reading of the live heap is to be used for. With neither of the first two, only captures
 * take it. */
enum reading_role {
	READING_FINAL = 1 << 0,       /* the last of its process, which files show */
	READING_OF_INTERVAL = 1 << 1, /* the one that a server gets for this interval */
	READING_AT_STOP = 1 << 2,     /* final only until the process starts profiling again */
};

/* An EVENT_READING_CAVEAT has these in `before.records`, and in `since_ns` the time at which the
 * heap was really read. Stored in captures. */
enum reading_caveat {
	CAVEAT_UNDATED = 1 << 0, /* the heap is that of the ring's end, which may be much later */
	CAVEAT_DUMPED = 1 << 1,  /* it comes from jemalloc, and is unknown until the first dump */
	CAVEAT_NO_ALLOCATIONS = 1 << 2,
};

/* Stored in captures. */
enum host_ending {
	ENDING_NONE, /* the host may run on, but its ring has become unreadable */
	ENDING_EXITED,
	ENDING_STOPPED,
	ENDING_EXECUTED,
	ENDING_KILLED,
	ENDING_COUNT,
};

/* A capture stores a stack as a path through a tree, and walking it is most of the cost of a
 * replay. So frames are filled in on demand, by event_stack(). */
struct event_stack {
	/* With the event's thread_serial, identifies the frames, so that a sink can skip a stack
	 * that it has seen. Only captures set it. */
	uint32_t id;
	uint8_t flags;   /* enum record_flag. Loading a damaged stack may add RECORD_INCOMPLETE */
	bool is_damaged; /* the file has lost some of its frames, or its host */
	uint16_t depth;
	const uint64_t *frames;                  /* as in a ring, leaf first */
	void (*load)(struct event_stack *stack); /* NULL once the frames are there */
};

struct memory_reading;
struct ring_source;

struct event {
	enum event_kind kind;
	enum profile_type type;
	const struct host *host;
	uint64_t since_ns; /* CLOCK_REALTIME: it happened between these two times */
	uint64_t time_ns;

	uint32_t lane;
	struct lane_totals before;
	struct lane_totals size;
	/* What it adds to a profile: size.weight, less what already counts as [unsampled]. */
	uint64_t weight;
	unsigned roles; /* for a gauge: enum reading_role */

	uint32_t tid; /* 0 for the whole process */
	uint32_t tag_bytes;
	const uint8_t *tags;
	uint64_t thread_serial; /* if not 0, events that share it share host, tid and tags */

	union {
		struct event_stack *stack; /* EVENT_SAMPLE */
		unsigned known_types; /* EVENT_READING_END: those that a ring had figures for */
		const struct memory_reading *figures;
		struct {
			enum host_ending how;
			uint32_t exit_status;
			/* Only in a live run. The ring is still open, and may be copied. */
			const struct ring_source *ring;
			bool has_samples;
			/* We can't see its process, so what looks like a kill may be an exec. */
			bool is_out_of_sight;
		} ended;
		struct {
			/* In the profile that the source fills; leaf first. */
			const uint32_t *locations;
			size_t depth;
			const double *values; /* one for each of the file's sample types */
		} imported;
		struct {
			struct span_ref ref; /* with its flags, such as SPAN_OPEN */
			/* Only a replay sets these. It lies within another recorded span; and that
			 * one has the same route, so it is a part of a request. */
			bool is_nested;
			bool is_part;
			bool lacks_samples; /* set only if the filter has `averages_spans` */
			uint64_t cpu_ns;    /* the weight of its CPU samples */
		} span;
	};
};

/* For an EVENT_SAMPLE. */
static inline const struct event_stack *event_stack(const struct event *event)
{
	if (event->stack->load)
		event->stack->load(event->stack);
	return event->stack;
}

static inline bool event_has_weight(const struct event *event)
{
	return EVENT_BIT(event->kind) & EVENTS_WITH_WEIGHT;
}

static inline bool event_is_gauge(const struct event *event)
{
	return profile_type_table[event->type].is_gauge;
}

/* Whether it is a live block that a forked process has from its parent. */
static inline bool event_is_inherited(const struct event *event)
{
	return event->kind == EVENT_SAMPLE && event_is_gauge(event) &&
	       event->stack->flags & RECORD_INHERITED;
}

/* What it adds to a profile. Time that no timer sample covers counts as no sample, nor does a wall
 * record that adds no time. */
static inline struct profile_values event_values(const struct event *event)
{
	bool counts = event->kind == EVENT_SAMPLE ? !(event->stack->flags & RECORD_UNSAMPLED)
						  : event->kind == EVENT_LOST;

	counts &= event->weight || event->type != PROFILE_WALL;
	return (struct profile_values){counts ? event->size.records : 0, event->weight};
}

/* Whether it shows as [unsampled]. */
static inline bool event_is_unsampled(const struct event *event)
{
	return event->kind == EVENT_UNSAMPLED ||
	       (event->kind == EVENT_SAMPLE && record_is_unsampled(event->stack->flags));
}

/* Sets a sample's `since_ns` from its time and weight. Wall time is an interval. A CPU sample has a
 * moment, unless it is [unsampled], or came so late that it stands for a long system call. */
static inline void event_date_sample(struct event *event)
{
	event->since_ns = event->time_ns;
	if (!(event->host->identity->flags & SEGMENT_INTERVALS) || !event->tid ||
	    event->weight > event->time_ns)
		return;
	if (event->type == PROFILE_WALL ||
	    (event->type == PROFILE_CPU &&
	     (event->stack->flags & RECORD_UNSAMPLED ||
	      event->weight > cpu_thread_slack_ns(event->host->period_ns))))
		event->since_ns -= event->weight;
}

/* Cuts a sample that has a length down to a part of it. The part has no number in its lane, since
 * the other parts would pass for its duplicates. */
static inline void event_cut_sample(struct event *event, uint64_t since_ns, uint64_t time_ns)
{
	if (since_ns == event->since_ns && time_ns == event->time_ns)
		return;
	event->since_ns = since_ns;
	event->time_ns = time_ns;
	event->size.weight = event->weight = time_ns - since_ns;
	event->lane = LANE_UNNUMBERED;
	event->before = (struct lane_totals){0};
}

struct sink {
	void (*take)(void *context, const struct event *event);
	void *context;
	unsigned kinds; /* that it takes. A source may save itself the work of making others */
};

/* All zeros is an empty list. It borrows its sinks. */
struct sinks {
	ARRAY(const struct sink *);
};

static inline void sinks_add(struct sinks *sinks, const struct sink *sink)
{
	*array_append(sinks) = sink;
}

static inline void sinks_fini(struct sinks *sinks)
{
	free(sinks->items);
	*sinks = (struct sinks){0};
}

/* The set of kinds that any of them takes. */
static inline unsigned sinks_kinds(const struct sinks *sinks)
{
	unsigned kinds = 0;

	for (size_t i = 0; i < sinks->count; i++)
		kinds |= sinks->items[i]->kinds;
	return kinds;
}

/* A list of one sink, which lasts until the end of the enclosing block. */
#define ONLY_SINK(only) (&(const struct sinks){{(const struct sink *[]){only}, 1, 1}})

static inline void sinks_emit(const struct sinks *sinks, const struct event *event)
{
	for (size_t i = 0; i < sinks->count; i++)
		if (sinks->items[i]->kinds & EVENT_BIT(event->kind))
			sinks->items[i]->take(sinks->items[i]->context, event);
}

#endif
