#include "exporter/sink/window_sink.h"

static void take(void *context, const struct event *event)
{
	struct window_sink *windows = context;

	if (!event_is_gauge(event) || event->roles & READING_FINAL)
		window_add(windows->window, event);
	else if (event->roles & READING_OF_INTERVAL)
		window_add(windows->running_heaps, event);
}

void window_sink_init(struct window_sink *windows)
{
	/* Asking for memory figures would make the source gather them for nothing. */
	*windows = (struct window_sink){
		.sink = {take, windows, .kinds = EVENTS_ALL & ~EVENT_BIT(EVENT_MEMORY_FIGURES)}};
}
