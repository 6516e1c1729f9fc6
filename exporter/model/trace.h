/*
 * The single events of a window or a profile, each with its time and thread, for a trace file. A
 * timeline sums events into buckets; a trace keeps them all, and so stays bounded by forgetting the
 * earliest.
 */
#ifndef EXPORTER_MODEL_TRACE_H
#define EXPORTER_MODEL_TRACE_H

#include "exporter/model/cpu_mode.h"
#include "exporter/model/event.h"

#define TRACE_MAX_ENTRIES 1000000
#define TRACE_MAX_TABLE_BYTES ((size_t)32 << 20) /* for its threads and its spans' labels */
/* Captures round times to microseconds, so pieces of one wait can be this far apart. */
#define TRACE_ROUNDING_NS 5000

/* The kinds of event that it takes, beside those with weight. */
#define EVENTS_OF_TRACES (EVENTS_OF_SPANS | EVENT_BIT(EVENT_MEMORY_FIGURES))

/* Stored in the trace's journal. */
enum trace_kind {
	/* Wall time: `subject` is a sample, `amount` its length, `detail` an enum thread_state. */
	TRACE_INTERVAL,
	/* `subject` is in `labels`, `amount` its length, `detail` the place of its span_key. */
	TRACE_SPAN,
	/* Like an interval, from a released collector: `amount` lay somewhere before the time. */
	TRACE_WALL_SUM,
	/* `subject` is a sample, `amount` its weight, `detail` as trace_stack_detail() makes it. */
	TRACE_STACK,
	TRACE_LOST,       /* `subject` is a sample, `amount` the weight */
	TRACE_COUNTER,    /* `subject` is for trace_counter_name(), `amount` in bytes */
	TRACE_LOST_SPANS, /* `amount` of them */
};

/* In a span's `detail`. A long span is reported again as it grows, and once more at its end. */
#define TRACE_SPAN_OPEN (UINT32_C(1) << 31)

/* In a stack's `detail`, below the period. */
#define TRACE_MODE_BITS 2

struct trace_entry {
	uint64_t time_ns; /* CLOCK_REALTIME; for what has a length, its end */
	uint64_t amount;
	uint32_t thread; /* in `threads` */
	uint32_t subject;
	uint32_t kind; /* enum trace_kind */
	uint32_t detail;
};

/* PIDs alone don't tell containers apart. */
struct trace_thread {
	uint64_t pid_namespace;
	uint32_t pid;
	uint32_t tid; /* 0 for the whole process */
	char app[];   /* any bytes */
};

struct trace {
	ARRAY(struct trace_entry) entries; /* in the order of adding, which is not that of time */
	/* By struct trace_thread: 1 + the index of its last TRACE_INTERVAL, or 0. */
	MAP(uint32_t) threads;
	struct interner labels; /* of spans, as in tag_bytes.h */
	uint64_t cut_ns;        /* what had ended by this time is forgotten; 0 while nothing is */
	size_t journaled;       /* how many of the first entries the journal has */
};

struct trace *trace_new(void);
void trace_free(struct trace *trace);

/* For an event with weight, which was added to this sample. Memory samples are left out. */
void trace_add_sample(struct trace *trace, uint32_t sample, const struct event *event);
/* For one of EVENTS_OF_TRACES. */
void trace_add_event(struct trace *trace, const struct event *event);

/* How entries change on their way to another trace. All zeros keeps them as they are. */
struct trace_changes {
	const uint32_t *samples; /* the new id for each sample id */
	void (*rewrite_labels)(const void *context, const uint8_t *labels, size_t size,
			       struct buffer *out);
	const void *context;
};

/* Adds the entries of `other` from index `first` on. */
void trace_merge(struct trace *trace, const struct trace *other, size_t first,
		 struct trace_changes changes);
/* Forgets about the earliest quarter of the entries. */
void trace_forget_earliest(struct trace *trace);

bool trace_has_spans(const struct trace *trace);
const struct trace_thread *trace_thread(const struct trace *trace, uint32_t id);
const char *trace_counter_name(uint32_t counter);

static inline bool trace_entry_has_sample(const struct trace_entry *entry)
{
	return entry->kind != TRACE_SPAN && entry->kind != TRACE_COUNTER &&
	       entry->kind != TRACE_LOST_SPANS;
}

/* A period that does not fit counts as unknown, which is 0. */
static inline uint32_t trace_stack_detail(enum cpu_mode mode, uint64_t period_ns)
{
	return mode | (period_ns <= NS_PER_SECOND ? (uint32_t)period_ns << TRACE_MODE_BITS : 0);
}

static inline enum cpu_mode trace_stack_mode(const struct trace_entry *entry)
{
	return entry->detail & ((1U << TRACE_MODE_BITS) - 1);
}

static inline uint32_t trace_stack_period_ns(const struct trace_entry *entry)
{
	return entry->detail >> TRACE_MODE_BITS;
}

static inline uint64_t trace_entry_start_ns(const struct trace_entry *entry)
{
	bool has_length = entry->kind == TRACE_INTERVAL || entry->kind == TRACE_SPAN ||
			  entry->kind == TRACE_STACK;

	return entry->time_ns - (has_length ? entry->amount : 0);
}

#endif
