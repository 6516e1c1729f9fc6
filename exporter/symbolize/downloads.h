/* Debug files on their way from debuginfod servers, each fetched by a child of its own. */
#ifndef EXPORTER_SYMBOLIZE_DOWNLOADS_H
#define EXPORTER_SYMBOLIZE_DOWNLOADS_H

#include "exporter/symbolize/child.h"
#include "exporter/symbolize/protocol.h"

enum {
	DOWNLOADS_AT_ONCE = 4,
	DOWNLOADS_REMEMBERED = 256,
};

struct download {
	struct build_id id; /* empty in a free slot */
	enum {
		DOWNLOAD_QUEUED,
		DOWNLOAD_RUNNING,
		DOWNLOAD_ENDED,
	} state;
	struct child child;
	uint64_t since_ns; /* when it entered this state */
	char *path;        /* once it has ended well */
};

struct downloads {
	bool enabled;
	const _Atomic uint64_t *deadline_ns; /* borrowed */
	int64_t patience_ms;                 /* how long we may still wait in this period */
	uint64_t period_start_ns;
	size_t unfinished;
	struct download slots[DOWNLOADS_REMEMBERED];
};

void downloads_init(struct downloads *downloads, const _Atomic uint64_t *deadline_ns);
void downloads_fini(struct downloads *downloads);
/* Collects those that have ended and starts the next. Never waits. */
void downloads_advance(struct downloads *downloads);
/* The file's path, for free(), or NULL if it is not here yet. The first call for an id starts the
 * download and may wait briefly for it. */
char *downloads_fetch(struct downloads *downloads, const struct build_id *id);

#endif
