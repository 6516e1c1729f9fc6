#include "exporter/replay/replay_windows.h"
#include "exporter/base/memory.h"
#include "exporter/source/files/reading_choice.h"
#include "shm/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#define CLOSE_BYTES (WINDOW_MAX_BYTES - ((size_t)1 << 20))
#define KNOWN_STACK_BITS 18

/* Which sample of the window a thread's stack went to, to save loading and hashing it again. */
struct known_stack {
	uint64_t thread; /* its serial */
	uint32_t window; /* its number; 0 in a free slot */
	uint32_t stack;  /* its id, and above that the type and the flags */
	uint32_t sample;
};

_Static_assert(PROFILE_TYPE_COUNT <= 16, "a known stack has four bits for the type");

static void open_window(struct replay_windows *windows)
{
	windows->window = window_new();
	windows->window->start_ns = UINT64_MAX;
	windows->window_number++;
	windows->nonce = 0;
	windows->has_intervals = false;
	if (windows->has_timeline)
		windows->window->timeline = timeline_new();
	if (windows->has_trace)
		windows->window->trace = trace_new();
}

/* The same in every replay of a recording, so that a server stores it once however often it is
 * sent. */
static uint64_t nonce_of(const struct window *window, uint64_t seed)
{
	/* The types that came later count only where there are any, so that they change no nonce.
	 */
	size_t count = PROFILE_TYPE_COUNT;

	while (count > PROFILE_INUSE + 1 && !window->weights[count - 1])
		count--;
	return XXH3_64bits_withSeed(window->weights, count * sizeof *window->weights, seed);
}

static void publish_previous(struct replay_windows *windows)
{
	struct window *window = windows->previous;

	if (window)
		publisher_add_window(windows->publisher, window,
				     nonce_of(window, windows->previous_nonce), false);
	window_free(window);
	windows->previous = NULL;
}

static void close_window(struct replay_windows *windows)
{
	struct window *window = windows->window;

	if (window_is_empty(window))
		return;
	window->start_ns -= window->start_ns % NS_PER_MS;
	window->end_ns += NS_PER_MS - window->end_ns % NS_PER_MS;
	publish_previous(windows);
	windows->previous = window;
	windows->previous_nonce = windows->nonce;
	if (!windows->has_intervals || !windows->interval_ns)
		publish_previous(windows);
	open_window(windows);
}

static void close_readings(struct replay_windows *windows)
{
	struct window *readings = windows->readings;

	if (readings)
		publisher_send_heap(windows->publisher, readings, 0,
				    nonce_of(readings, readings->start_ns));
	window_free(readings);
	windows->readings = NULL;
}

static void add_sample(struct replay_windows *windows, const struct event *event)
{
	const struct event_stack *stack = event->stack;
	uint32_t key = stack->id | (uint32_t)event->type << 20 | (uint32_t)stack->flags << 24;
	uint32_t spread = (uint32_t)((event->thread_serial << 12 | key >> 20) *
					     UINT64_C(0x9e3779b97f4a7c15) >>
				     (64 - KNOWN_STACK_BITS));
	struct known_stack *known =
		&windows->known_stacks[(stack->id + spread) & ((1U << KNOWN_STACK_BITS) - 1)];

	if (known->thread == event->thread_serial && known->stack == key &&
	    known->window == windows->window_number) {
		window_add_to_sample(windows->window, known->sample, event);
		return;
	}
	if (window_bytes(windows->window) > CLOSE_BYTES)
		close_window(windows);

	/* A later chunk may yet repeat the definitions that a damaged stack lacks. */
	bool is_whole = !event_stack(event)->is_damaged;
	uint32_t sample = window_add(windows->window, event);
	if (is_whole && sample != WINDOW_NO_SAMPLE)
		*known = (struct known_stack){event->thread_serial, windows->window_number, key,
					      sample};
}

static void add_to_window(struct replay_windows *windows, const struct event *event)
{
	const struct segment_identity *identity = event->host->identity;
	uint64_t time_ns = MAX(event->time_ns, windows->from_ns);
	bool is_interval = event->kind == EVENT_SAMPLE && event->since_ns < event->time_ns;

	if (event->kind == EVENT_SAMPLE)
		add_sample(windows, event);
	else
		window_add(windows->window, event);

	struct window *window = windows->window;
	if (window->start_ns == UINT64_MAX)
		memcpy(&windows->nonce, identity->id, sizeof windows->nonce);
	window->start_ns = MIN(window->start_ns, is_interval ? event->since_ns : time_ns);
	windows->has_intervals |= is_interval;
	window->end_ns = MAX(window->end_ns, time_ns);
	window->period_ns = MAX(window->period_ns, event->host->period_ns);
	if (TYPE_BIT(event->type) & TYPES_MEMORY)
		window->heap_interval_bytes = identity->heap_interval_bytes;
}

static void add_to_readings(struct replay_windows *windows, const struct event *event)
{
	uint64_t interval =
		reading_interval(windows->start_ns, windows->interval_ns, event->time_ns);

	if (windows->readings_interval != interval)
		close_readings(windows);
	windows->readings_interval = interval;
	if (!windows->readings) {
		windows->readings = window_new();
		windows->readings->start_ns = event->time_ns;
		windows->readings->end_ns = event->time_ns + NS_PER_MS;
	}
	window_add(windows->readings, event);
}

/* Gives the previous window its part of an interval, and returns whether it had one. */
static bool share_with_previous(struct replay_windows *windows, const struct event *event)
{
	struct window *previous = windows->previous;

	if (!previous || event->kind != EVENT_SAMPLE || event->since_ns == event->time_ns ||
	    event->since_ns >= previous->end_ns || event->time_ns <= previous->start_ns)
		return false;

	struct event early = *event, late = *event;
	if (event->time_ns > previous->end_ns) {
		event_cut_sample(&early, event->since_ns, previous->end_ns);
		event_cut_sample(&late, previous->end_ns, event->time_ns);
		early.size.records = 0;
	}
	window_add(previous, &early);
	if (event->time_ns > previous->end_ns)
		add_to_window(windows, &late);
	return true;
}

static void take(void *context, const struct event *event)
{
	/* These must not move the window's times, which the other outputs get. */
	if (EVENT_BIT(event->kind) & EVENTS_OF_TRACES) {
		window_add(((struct replay_windows *)context)->window, event);
		return;
	}
	if (share_with_previous(context, event))
		return;
	if (!event_is_gauge(event) || event->roles & READING_FINAL)
		add_to_window(context, event);
	if (event->roles & READING_OF_INTERVAL)
		add_to_readings(context, event);
}

struct sink replay_windows_open(struct replay_windows *windows)
{
	windows->known_stacks =
		memory_zeroed((size_t)1 << KNOWN_STACK_BITS, sizeof(struct known_stack));
	open_window(windows);
	return (struct sink){take, windows,
			     .kinds = (windows->has_trace ? EVENTS_OF_TRACES : 0) |
				      EVENTS_WITH_WEIGHT};
}

void replay_windows_advance(struct replay_windows *windows, uint64_t time_ns)
{
	struct window *window = windows->window;
	uint64_t interval_ns = windows->interval_ns;

	/* Time goes back at the next file, and at the next process in a snapshot. */
	if (!interval_ns || window->start_ns == UINT64_MAX ||
	    (time_ns < window->start_ns + interval_ns && time_ns + interval_ns > window->end_ns))
		return;
	if (!window_is_empty(window)) {
		close_window(windows);
	} else { /* it has met only the start of a host, long before */
		window->start_ns = UINT64_MAX;
		window->end_ns = 0;
	}
}

void replay_windows_close(struct replay_windows *windows)
{
	close_window(windows);
	publish_previous(windows);
	close_readings(windows);
	/* A window without samples is not closed, but may have spans and memory figures. */
	if (windows->has_trace)
		naming_target_add_trace(publisher_run(windows->publisher), windows->window->trace,
					NULL);
}

void replay_windows_fini(struct replay_windows *windows)
{
	window_free(windows->window);
	window_free(windows->previous);
	window_free(windows->readings);
	free(windows->known_stacks);
}
