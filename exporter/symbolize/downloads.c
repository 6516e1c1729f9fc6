#include "exporter/symbolize/downloads.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/symbolize/child.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RUNNING 4
/* A thread waits for downloads at most ALLOWANCE_NS in each period. */
#define ALLOWANCE_NS (2 * NS_PER_SECOND)
#define PERIOD_NS (60 * NS_PER_SECOND)
#define POLL_NS (5 * NS_PER_MS)
#define TIME_LIMIT_NS (900 * NS_PER_SECOND)
#define RETRY_AFTER_NS (600 * NS_PER_SECOND)

struct download {
	struct build_id id; /* empty in a free slot */
	uint32_t serial;
	enum {
		DOWNLOAD_QUEUED,
		DOWNLOAD_RUNNING,
		DOWNLOAD_ENDED,
	} state;
	struct child child;
	uint64_t since_ns; /* when it entered this state */
	char *path;        /* once it has succeeded */
};

struct downloads {
	bool enabled;
	pthread_mutex_t lock; /* guards the rest */
	uint32_t last_serial;
	size_t unfinished;
	struct download slots[DOWNLOADS_REMEMBERED];
};

struct downloads *downloads_new(void)
{
	struct downloads *downloads = memory_zeroed(1, sizeof *downloads);
	const char *urls = getenv("DEBUGINFOD_URLS");

	downloads->enabled = urls && urls[strspn(urls, " \t\r\n")];
	pthread_mutex_init(&downloads->lock, NULL);
	return downloads;
}

void downloads_free(struct downloads *downloads)
{
	if (!downloads)
		return;
	for (size_t i = 0; i < DOWNLOADS_REMEMBERED; i++) {
		child_stop(&downloads->slots[i].child);
		free(downloads->slots[i].path);
	}
	pthread_mutex_destroy(&downloads->lock);
	free(downloads);
}

void download_waiter_init(struct download_waiter *waiter, const _Atomic uint64_t *deadline_ns)
{
	*waiter = (struct download_waiter){.deadline_ns = deadline_ns};
}

static void finish(struct downloads *downloads, struct download *download)
{
	child_stop(&download->child);
	download->state = DOWNLOAD_ENDED;
	download->since_ns = clock_ns(CLOCK_MONOTONIC);
	downloads->unfinished--;
}

static void start(struct downloads *downloads, struct download *download)
{
	struct hex_text id = text_hex(download->id.bytes, download->id.size);
	char *arguments[] = {id.text};

	download->state = DOWNLOAD_RUNNING;
	download->since_ns = clock_ns(CLOCK_MONOTONIC);
	if (child_start(&download->child, CHILD_ROLE_DOWNLOAD, arguments, 1) < 0)
		finish(downloads, download);
}

static void collect(struct downloads *downloads, struct download *download)
{
	char reply[PATH_MAX];
	ssize_t size = child_try_receive(&download->child, reply, sizeof reply - 1);

	if (size == -EAGAIN && clock_ns(CLOCK_MONOTONIC) - download->since_ns < TIME_LIMIT_NS)
		return;
	reply[size > 0 ? size : 0] = '\0';

	struct hex_text id = text_hex(download->id.bytes, download->id.size);
	if (reply[0] == '/')
		download->path = memory_copy_string(reply);
	else if (reply[0])
		log_message(LOG_WARNING, "debuginfod look-up of build id %s failed: %s", id.text,
			    reply);
	else
		log_message(LOG_DEBUG, "debuginfod has no debug file for build id %s", id.text);
	finish(downloads, download);
}

static void advance(struct downloads *downloads)
{
	size_t running = 0;

	if (!downloads->unfinished)
		return;
	for (size_t i = 0; i < DOWNLOADS_REMEMBERED; i++) {
		struct download *download = &downloads->slots[i];
		if (download->state == DOWNLOAD_RUNNING)
			collect(downloads, download);
		running += download->state == DOWNLOAD_RUNNING;
	}
	for (size_t i = 0; i < DOWNLOADS_REMEMBERED && running < MAX_RUNNING; i++) {
		struct download *download = &downloads->slots[i];
		if (download->id.size && download->state == DOWNLOAD_QUEUED) {
			start(downloads, download);
			running++;
		}
	}
}

void downloads_advance(struct downloads *downloads)
{
	AUTO_LOCK(&downloads->lock);
	advance(downloads);
}

/* The slot that holds `id`, else a free one, else NULL. Forgets what ended long ago. */
static struct download *find_slot(struct downloads *downloads, const struct build_id *id,
				  uint64_t now_ns)
{
	struct download *unused = NULL;

	for (size_t i = 0; i < DOWNLOADS_REMEMBERED; i++) {
		struct download *download = &downloads->slots[i];
		bool wanted = memcmp(&download->id, id, sizeof *id) == 0;

		if (download->state == DOWNLOAD_ENDED && !(wanted && download->path) &&
		    now_ns - download->since_ns > RETRY_AFTER_NS) {
			free(download->path);
			*download = (struct download){0};
		} else if (wanted) {
			return download;
		}
		if (!unused && !download->id.size)
			unused = download;
	}
	return unused;
}

/* Unlocks while it sleeps. Takes at most a quarter of the time to the deadline, which leaves the
 * rest for the files that are already here. */
static void wait_briefly(struct downloads *downloads, struct download_waiter *waiter,
			 const struct download *download, uint64_t start_ns)
{
	if (!waiter->period_start_ns || start_ns - waiter->period_start_ns > PERIOD_NS) {
		waiter->period_start_ns = start_ns;
		waiter->allowance_ns = ALLOWANCE_NS;
	}
	while (download->state == DOWNLOAD_RUNNING && waiter->allowance_ns > 0) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		/* Relaxed: the deadline guards no other data. */
		uint64_t deadline_ns =
			atomic_load_explicit(waiter->deadline_ns, memory_order_relaxed);
		if (deadline_ns <= start_ns || now_ns - start_ns > (deadline_ns - start_ns) / 4)
			return;

		pthread_mutex_unlock(&downloads->lock);
		nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
		pthread_mutex_lock(&downloads->lock);
		advance(downloads);
		waiter->allowance_ns -= (int64_t)(clock_ns(CLOCK_MONOTONIC) - now_ns);
	}
}

char *downloads_fetch(struct downloads *downloads, struct download_waiter *waiter,
		      const struct build_id *id)
{
	if (!downloads->enabled || !id->size)
		return NULL;
	AUTO_LOCK(&downloads->lock);

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct download *download = find_slot(downloads, id, now_ns);
	char *path = NULL;

	if (download && !download->id.size) {
		download->id = *id;
		download->serial = ++downloads->last_serial;
		downloads->unfinished++;
		advance(downloads);
	}
	if (download) {
		uint32_t *last_met = &waiter->last_met[download - downloads->slots];
		uint32_t serial = download->serial;

		if (*last_met != serial)
			wait_briefly(downloads, waiter, download, now_ns);
		*last_met = serial;
		/* The slot may have been reused while we slept, if this process was suspended. */
		if (download->serial == serial && download->path)
			path = memory_copy_string(download->path);
	}
	return path;
}
