#include "exporter/symbolize/downloads.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* All downloads together hold windows back for at most PERIOD_WAIT_MS in each period. */
#define PERIOD_WAIT_MS 2000
#define WAIT_STEP_MS 50
#define PERIOD_NS (60 * NS_PER_SECOND)
#define TIME_LIMIT_NS (900 * NS_PER_SECOND)
#define RETRY_AFTER_NS (600 * NS_PER_SECOND)

void downloads_init(struct downloads *downloads, const _Atomic uint64_t *deadline_ns)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	memset(downloads, 0, sizeof *downloads);
	downloads->enabled = urls && urls[strspn(urls, " \t\r\n")];
	downloads->deadline_ns = deadline_ns;
}

void downloads_fini(struct downloads *downloads)
{
	for (size_t i = 0; i < DOWNLOADS_REMEMBERED; i++) {
		child_stop(&downloads->slots[i].child);
		free(downloads->slots[i].path);
	}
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
	char text[BUILD_ID_TEXT_BYTES];
	char *arguments[] = {text};

	build_id_format(&download->id, text);
	download->state = DOWNLOAD_RUNNING;
	download->since_ns = clock_ns(CLOCK_MONOTONIC);
	if (child_start(&download->child, CHILD_ROLE_DOWNLOAD, arguments, 1) < 0)
		finish(downloads, download);
}

static void collect(struct downloads *downloads, struct download *download, int64_t *patience_ms)
{
	char reply[PATH_MAX], id[BUILD_ID_TEXT_BYTES];
	ssize_t size = child_receive(&download->child, reply, sizeof reply - 1, patience_ms,
				     downloads->deadline_ns);

	if ((size == -ETIMEDOUT || size == -ECANCELED) &&
	    clock_ns(CLOCK_MONOTONIC) - download->since_ns < TIME_LIMIT_NS)
		return;
	reply[size > 0 ? size : 0] = '\0';
	build_id_format(&download->id, id);
	if (reply[0] == '/')
		download->path = memory_copy_string(reply);
	else if (reply[0])
		log_message(LOG_WARNING, "debuginfod look-up of build id %s failed: %s", id, reply);
	else
		log_message(LOG_DEBUG, "debuginfod has no debug file for build id %s", id);
	finish(downloads, download);
}

void downloads_advance(struct downloads *downloads)
{
	size_t running = 0;

	if (!downloads->unfinished)
		return;
	for (size_t i = 0; i < DOWNLOADS_REMEMBERED; i++) {
		struct download *download = &downloads->slots[i];
		if (download->state == DOWNLOAD_RUNNING)
			collect(downloads, download, &(int64_t){0});
		running += download->state == DOWNLOAD_RUNNING;
	}
	for (size_t i = 0; i < DOWNLOADS_REMEMBERED && running < DOWNLOADS_AT_ONCE; i++) {
		struct download *download = &downloads->slots[i];
		if (download->id.size && download->state == DOWNLOAD_QUEUED) {
			start(downloads, download);
			running++;
		}
	}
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

/* Leaves most of the time before a deadline to the names that are at hand. */
static void wait_briefly(struct downloads *downloads, struct download *download, uint64_t start_ns)
{
	while (download->state == DOWNLOAD_RUNNING && downloads->patience_ms > 0) {
		/* Relaxed: the deadline guards no other data. */
		uint64_t deadline_ns =
			atomic_load_explicit(downloads->deadline_ns, memory_order_relaxed);
		if (deadline_ns <= start_ns ||
		    clock_ns(CLOCK_MONOTONIC) - start_ns > (deadline_ns - start_ns) / 4)
			return;

		int64_t left_ms = WAIT_STEP_MS;
		collect(downloads, download, &left_ms);
		downloads->patience_ms -= WAIT_STEP_MS - left_ms;
	}
}

char *downloads_fetch(struct downloads *downloads, const struct build_id *id)
{
	if (!downloads->enabled || !id->size)
		return NULL;

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct download *download = find_slot(downloads, id, now_ns);
	if (!download)
		return NULL;
	if (!download->id.size) {
		download->id = *id;
		downloads->unfinished++;
		downloads_advance(downloads);
		if (!downloads->period_start_ns ||
		    now_ns - downloads->period_start_ns > PERIOD_NS) {
			downloads->period_start_ns = now_ns;
			downloads->patience_ms = PERIOD_WAIT_MS;
		}
		wait_briefly(downloads, download, now_ns);
	}
	return download->path ? memory_copy_string(download->path) : NULL;
}
