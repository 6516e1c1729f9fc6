#include "exporter/source/rings/ring_notices.h"
#include "exporter/base/log.h"
#include "shm/base/clock.h"
#include "shm/ring/notices.h"

#include <errno.h>
#include <string.h>

/* Past this many we forget them, so that hosts with ever new texts can't use up our memory. */
#define MAX_REMEMBERED_TEXTS 1024
#define REQUEST_SLACK_NS (100 * NS_PER_MS)

void logged_notices_fini(struct logged_notices *logged)
{
	interner_fini(&logged->texts);
}

bool logged_notices_add(struct logged_notices *logged, const char *text)
{
	if (logged->texts.count == MAX_REMEMBERED_TEXTS)
		interner_fini(&logged->texts);
	return interner_add_new(&logged->texts, text, strlen(text));
}

static void warn_of_counters(struct ring_notices *notices, const struct ring *ring,
			     bool lacks_task_files)
{
	static const char *const warnings[SEGMENT_COUNTER_SLOTS] = {
		[COUNTER_THREADS_UNARMED] = "has threads that got no timer or memory for sampling; "
					    "their CPU time shows as [unsampled]",
		[COUNTER_MODULES_REFUSED] = "has loaded more libraries than its ring can list; "
					    "frames in the rest show as [unknown]",
		[COUNTER_LANES_REFUSED] = "could not grow its ring, because the file system is "
					  "full; samples may show as [lost]",
		[COUNTER_DROPPED_SPANS] =
			"found no room in its ring for some spans, which captures "
			"will lack",
		[COUNTER_NAMES_REFUSED] =
			"found no room in its ring for the name of an interpreted "
			"function, which shows as [unknown]",
		[COUNTER_FILTER_FORBIDS] = "is installing a seccomp filter that forbids calls "
					   "which sampling needs, so it is profiled no further",
		[COUNTER_WALL_UNREADABLE] =
			"can't read /proc/self/task/*/syscall, as after a "
			"change of user or without "
			"/proc; its blocked time shows as [unsampled]. An exporter that runs as "
			"root, and sees the process, can open those files for up to 512 threads",
		[COUNTER_HANDLER_DISPLACED] =
			"has put its own SIGPROF handler in place of ours, so sampling has ended; "
			"its CPU time shows as [unsampled]",
	};

	for (unsigned counter = 0; counter < SEGMENT_COUNTER_SLOTS; counter++) {
		if (counter == COUNTER_WALL_UNREADABLE && !lacks_task_files)
			continue;
		if (!warnings[counter] || !ring->status.counters[counter] ||
		    notices->logged->counters & 1U << counter)
			continue;
		notices->logged->counters |= 1U << counter;
		if (counter == COUNTER_LANES_REFUSED)
			log_level_for_ring_folder(
				-ENOSPC); /* keeps other warnings from repeating this */
		log_message(LOG_WARNING, "%s (pid %u) %s", ring->identity->app, ring->identity->pid,
			    warnings[counter]);
	}
}

/* A host without the helper thread serves a request when it next takes a sample. If its busy
 * threads block our signal, that may never happen. */
static void watch_request(struct ring_notices *notices, const struct ring *ring)
{
	struct ring_request request = ring->status.waiting_request;
	uint64_t cpu_ns = request.state || request.rate_hz ? process_cpu_ns(&ring->process) : 0;
	bool was_ignoring = notices->ignores_request;

	if (!cpu_ns || !notices->asked_at_cpu_ns)
		notices->asked_at_cpu_ns = cpu_ns;
	notices->ignores_request =
		cpu_ns > notices->asked_at_cpu_ns + REQUEST_SLACK_NS +
				 (ring->status.threads + 1UL) * ring->status.period_ns;
	if (notices->ignores_request && !was_ignoring)
		log_message(LOG_WARNING,
			    "%s (pid %u) has yet to hear of `ringprof set`, as its busy threads "
			    "take no "
			    "samples; start such a program with --helper-thread on",
			    ring->identity->app, ring->identity->pid);
}

void ring_notices_log(struct ring_notices *notices, const struct ring *ring, bool lacks_task_files)
{
	char text[NOTICE_TEXT_BYTES + 1];

	if (ring->context->is_copy) /* the exporter has logged them already */
		return;
	for (; notices->read_count < ring->status.notices &&
	       notices_read(ring->fd, notices->read_count, text);
	     notices->read_count++)
		if (logged_notices_add(notices->logged, text))
			log_message(LOG_WARNING, "%s (pid %u): %s", ring->identity->app,
				    ring->identity->pid, text);
	warn_of_counters(notices, ring, lacks_task_files);
	watch_request(notices, ring);
}

void ring_notices_log_unknown_type(struct ring_notices *notices, const struct ring *ring)
{
	if (!notices->logged->unknown_type)
		log_message(LOG_WARNING,
			    "%s (pid %u) has records from a newer ringprof, which are skipped",
			    ring->identity->app, ring->identity->pid);
	notices->logged->unknown_type = true;
}
