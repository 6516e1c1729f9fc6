/* Whether CPU time went to user code or to the kernel. */
#ifndef EXPORTER_MODEL_CPU_MODE_H
#define EXPORTER_MODEL_CPU_MODE_H

#include "exporter/model/event.h"

#define LABEL_CPU_MODE "cpu_mode"

enum cpu_mode {
	CPU_MODE_UNKNOWN, /* not CPU time, not sampled, or from a release that did not tell */
	CPU_MODE_USER,
	CPU_MODE_KERNEL,
};

static inline enum cpu_mode event_cpu_mode(const struct event *event)
{
	if (event->kind != EVENT_SAMPLE || event->type != PROFILE_CPU ||
	    !(event->host->identity->flags & SEGMENT_CPU_MODES))
		return CPU_MODE_UNKNOWN;
	if (event->stack->flags & RECORD_KERNEL)
		return CPU_MODE_KERNEL;
	return event->stack->flags & RECORD_UNSAMPLED ? CPU_MODE_UNKNOWN : CPU_MODE_USER;
}

/* The same, but unknown unless its host asks for the label. */
static inline enum cpu_mode event_labelled_cpu_mode(const struct event *event)
{
	return event->host->identity->flags & SEGMENT_LABEL_CPU_MODE ? event_cpu_mode(event)
								     : CPU_MODE_UNKNOWN;
}

/* Appends to what host_labels() gave, if the event has that label. */
static inline void event_append_cpu_mode(const struct event *event, struct buffer *labels)
{
	enum cpu_mode mode = event_labelled_cpu_mode(event);

	if (mode != CPU_MODE_UNKNOWN)
		label_append_text(labels, LABEL_CPU_MODE,
				  mode == CPU_MODE_USER ? "user" : "kernel");
}

#endif
