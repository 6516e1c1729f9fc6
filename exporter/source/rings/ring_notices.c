#include "exporter/source/rings/ring_notices.h"
#include "exporter/base/log.h"
#include "exporter/source/rings/ring_source.h"
#include "shm/base/clock.h"
#include "shm/ring/notices.h"

#include <errno.h>
#include <string.h>

/* Past this many we forget them, so that hosts with ever new texts can't use up our memory. */
#define MAX_REMEMBERED_TEXTS 1024
#define REQUEST_SLACK_NS (100 * NS_PER_MS)

void said_notices_fini(struct said_notices *said)
{
	interner_fini(&said->texts);
}

bool said_notices_add(struct said_notices *said, const char *text)
{
	if (said->texts.count == MAX_REMEMBERED_TEXTS) {
		interner_fini(&said->texts);
		said->texts = (struct interner){0};
	}

	uint32_t count = said->texts.count;
	return interner_add(&said->texts, text, strlen(text)) == count;
}

static void warn_of_counters(struct host *host)
{
	static const char *const warnings[SEGMENT_COUNTER_SLOTS] = {
		[COUNTER_THREADS_UNARMED] = "has threads that got no timer or memory for sampling; "
					    "their CPU time shows as [unsampled]",
		[COUNTER_MODULES_REFUSED] = "has loaded more libraries than its ring can list; "
					    "frames in the rest show as [unknown]",
		[COUNTER_LANES_REFUSED] = "could not grow its ring, because the file system is "
					  "full; samples may show as [lost]",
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
		if (counter == COUNTER_WALL_UNREADABLE && !host->task_files.falls_short)
			continue;
		if (!warnings[counter] || !host->status.counters[counter] ||
		    host->commons->said.counters & 1U << counter)
			continue;
		host->commons->said.counters |= 1U << counter;
		if (counter == COUNTER_LANES_REFUSED)
			log_level_for_ring_folder(-ENOSPC); /* so that others don't say it again */
		log_message(LOG_WARNING, "%s (pid %u) %s", host->identity->app, host->identity->pid,
			    warnings[counter]);
	}
}

/* Only a sample serves a request, and a thread that blocks our signal may never take one. */
static void watch_request(struct host *host)
{
	struct ring_request request = host->status.waiting_request;
	uint64_t cpu_ns = request.state || request.rate_hz ? process_cpu_ns(&host->process) : 0;
	bool was_ignoring = host->ignores_request;

	if (!cpu_ns || !host->asked_at_cpu_ns)
		host->asked_at_cpu_ns = cpu_ns;
	host->ignores_request =
		cpu_ns > host->asked_at_cpu_ns + REQUEST_SLACK_NS +
				 (host->status.threads + 1UL) * host->status.period_ns;
	if (host->ignores_request && !was_ignoring)
		log_message(LOG_WARNING,
			    "%s (pid %u) has yet to hear of `ringprof set`, as its busy threads "
			    "take no "
			    "samples; start such a program with --helper-thread on",
			    host->identity->app, host->identity->pid);
}

void host_notices_say(struct host *host)
{
	char text[NOTICE_TEXT_BYTES + 1];

	if (host->commons->is_copy) /* the exporter has said it already */
		return;
	for (; host->notices_read < host->status.notices &&
	       notices_read(host->fd, host->notices_read, text);
	     host->notices_read++)
		if (said_notices_add(&host->commons->said, text))
			log_message(LOG_WARNING, "%s (pid %u): %s", host->identity->app,
				    host->identity->pid, text);
	warn_of_counters(host);
	watch_request(host);
}
