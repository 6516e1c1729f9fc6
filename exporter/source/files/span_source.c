#include "exporter/source/files/span_source.h"
#include "exporter/source/files/seen.h"

struct span_pass {
	const struct span_source *source;
	const struct sinks *sinks;
	struct seen losses;
	uint64_t number;
};

static bool admit_loss(struct span_pass *pass, struct event *event)
{
	uint32_t process = seen_process(&pass->losses, event->host->identity->id);

	event->size = seen_add(&pass->losses, process, event);
	return event->size.records &&
	       filter_admits_process(pass->source->filter, event->host->identity);
}

static bool admit_span(const struct span_pass *pass, struct event *event)
{
	const struct indexed_span *span =
		span_index_find(pass->source->index, span_key_of(event->span.ref));

	if (!span || span->number != pass->number || !span->is_selected)
		return false;
	event->span.is_nested = span->is_nested;
	event->span.is_part = span->is_part;
	event->span.lacks_samples = span->lacks_samples;
	return filter_admits_thread(pass->source->filter, event);
}

static void take(void *context, const struct event *stored)
{
	struct span_pass *pass = context;
	const struct span_source *source = pass->source;
	struct event event = *stored;

	pass->number++;
	if (event.time_ns < source->range.from_ns || event.since_ns > source->range.to_ns ||
	    !(event.kind == EVENT_SPAN ? admit_span(pass, &event) : admit_loss(pass, &event)))
		return;
	event.since_ns += source->shift_ns;
	event.time_ns += source->shift_ns;
	sinks_emit(pass->sinks, &event);
}

void span_source_emit(const struct span_source *source, const struct sinks *sinks)
{
	struct span_pass pass = {.source = source, .sinks = sinks};

	span_index_read(source->inputs, take, &pass);
	seen_fini(&pass.losses);
}
