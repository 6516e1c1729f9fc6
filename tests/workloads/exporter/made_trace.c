/*
 * made-trace FILE [KERNEL_US]: writes a trace of events that a real run gives only by chance. With
 * KERNEL_US it also has CPU samples at 10 kHz, of which the kernel's weigh that much. Times below
 * are microseconds after Unix time 1,700,000,000.
 */
#include "exporter/model/thread_state.h"
#include "exporter/model/trace.h"
#include "exporter/output/files/output.h"
#include "shm/base/clock.h"

static struct profile *profile;

static uint64_t at(uint64_t time_us)
{
	return 1700000000 * NS_PER_SECOND + time_us * 1000;
}

static struct event event_with_tag(const struct host *host, uint64_t since_us, uint64_t time_us,
				   const struct buffer *tags)
{
	return (struct event){.host = host,
			      .since_ns = at(since_us),
			      .time_ns = at(time_us),
			      .tid = host->identity->pid,
			      .tags = tags->bytes,
			      .tag_bytes = (uint32_t)tags->size};
}

static void add_wall(const struct host *host, uint64_t since_us, uint64_t time_us,
		     const char *state, const char *function)
{
	AUTO(buffer) tags = {0};
	uint32_t location = profile_add_marker(profile, function);

	label_append_text(&tags, LABEL_THREAD_STATE, state);

	struct event event = event_with_tag(host, since_us, time_us, &tags);
	event.type = PROFILE_WALL;
	event.weight = event.time_ns - event.since_ns;
	event.stack = &(struct event_stack){0};
	trace_add_sample(profile->trace,
			 profile_add_sample(profile, PROFILE_WALL,
					    profile_add_stack(profile, &location, 1),
					    profile_add_tags(profile, tags.bytes, tags.size),
					    (struct profile_values){1, event.weight}),
			 &event);
}

static void add_cpu(const struct host *host, uint64_t time_us, uint64_t weight_us,
		    const char *function)
{
	const struct buffer tags = {0};
	uint32_t location = profile_add_marker(profile, function);
	struct event event = event_with_tag(host, time_us, time_us, &tags);

	event.type = PROFILE_CPU;
	event.weight = weight_us * 1000;
	event.stack = &(struct event_stack){0};
	trace_add_sample(profile->trace,
			 profile_add_sample(profile, PROFILE_CPU,
					    profile_add_stack(profile, &location, 1),
					    profile_add_tags(profile, (const uint8_t *)"", 0),
					    (struct profile_values){1, event.weight}),
			 &event);
}

static void add_uneven_samples(struct host host, uint64_t kernel_us)
{
	uint64_t time_us = 10000;

	host.period_ns = 100000;
	for (int i = 0; i < 100; i++)
		add_cpu(&host, time_us += 100, 100, "compute");
	for (int i = 0; i < 10; i++)
		add_cpu(&host, time_us += kernel_us, kernel_us, "read");
}

static void add_span(const struct host *host, uint64_t since_us, uint64_t time_us,
		     const char *route, uint8_t flags)
{
	AUTO(buffer) tags = {0};

	label_append_text(&tags, "route", route);

	struct event event = event_with_tag(host, since_us, time_us, &tags);
	event.kind = EVENT_SPAN;
	event.span.ref = (struct span_ref){event.since_ns, .flags = flags};
	trace_add_event(profile->trace, &event);
}

int main(int argc, char **argv)
{
	const struct host shop = {.identity = &(struct segment_identity){
					  .pid_namespace = 1, .pid = 1, .app = "shop"}};
	const struct host other = {.identity = &(struct segment_identity){
					   .pid_namespace = 2, .pid = 1, .app = "\xff"}};

	profile = profile_new();
	profile->trace = trace_new();
	/* Out of order, with a gap and an overlap from rounding. */
	add_wall(&shop, 2001, 3000, "blocked", "query");
	add_wall(&shop, 2999, 4000, "blocked", "commit");
	add_wall(&shop, 1000, 2000, "blocked", "query");
	add_wall(&shop, 4000, 5000, "runnable", "commit");
	/* One inside another, one that overlaps, and one after a pause. */
	add_wall(&shop, 4200, 4300, "running", "hidden");
	add_wall(&shop, 4500, 6000, "running", "render");
	add_wall(&shop, 8000, 9000, "running", "render");
	add_span(&shop, 3000, 4000, "/second", SPAN_OPEN);
	add_span(&shop, 3000, 7000, "/second", 0);
	add_span(&shop, 1000, 5000, "/first", 0);
	add_span(&shop, 5000, 6000, "/third", SPAN_OPEN);
	add_wall(&other, 1000, 2000, "blocked", "query");
	if (argc > 2)
		add_uneven_samples(shop, strtoull(argv[2], NULL, 10));

	int result = argc >= 2 ? output_write(argv[1], profile, NULL, NULL) : -1;
	profile_free(profile);
	return result < 0;
}
