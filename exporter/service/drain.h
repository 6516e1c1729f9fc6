/* Drains a folder's rings into windows, and decides when each is closed. It never waits. */
#ifndef EXPORTER_SERVICE_DRAIN_H
#define EXPORTER_SERVICE_DRAIN_H

#include "exporter/service/output_thread.h"
#include "exporter/service/window_clock.h"
#include "exporter/source/rings/ring_folder.h"
#include "exporter/source/rings/unprofiled.h"

enum close_reason {
	CLOSE_DUE,
	CLOSE_EARLY,
	CLOSE_FLUSH,
	CLOSE_RELEASE,  /* a flush, which is the last if no host is left */
	CLOSE_LAST,     /* of this exporter */
	CLOSE_FOR_GOOD, /* and no other will read these hosts */
};

struct drain_stage {
	int folder_fd;
	uint64_t interval_ns;
	struct ring_folder *rings;
	struct unprofiled *unprofiled; /* owned; NULL unless `ringprof run` has a command */
	struct window *window;         /* the open one */
	struct window_clock clock;
	uint64_t close_due_ns;
	uint64_t beat_start_ns; /* of the first window since one was last due, or 0 */
	struct checkpoint_summary summary;
	unsigned windows_waiting; /* closed, and not yet handed on */
	uint64_t max_dead_bytes;
	bool keeps_timeline;
};

/* Carries on from the folder's checkpoint. `summary` is then how far earlier exporters
 * had got. `folder_fd` and `path` are borrowed. */
void drain_stage_init(struct drain_stage *stage, int folder_fd, const char *path, pid_t owner,
		      uint64_t interval_ns);
void drain_stage_fini(struct drain_stage *stage);
/* Before the first poll: windows will hold each sample's thread and time. */
void drain_stage_keep_timeline(struct drain_stage *stage);

/* Reads what is due. Returns the job for a window that it closed, or NULL. `next_ns` is when to
 * call again, on CLOCK_MONOTONIC. */
struct output_job *drain_stage_poll(struct drain_stage *stage, uint64_t *next_ns);
struct output_job *drain_stage_close(struct drain_stage *stage, enum close_reason reason);
/* To be told of each job's OUTPUT_HANDED_ON. */
void drain_stage_handed_on(struct drain_stage *stage, uint64_t window_serial);
/* After the last flush: tells the next exporter that nothing went missing with this one. */
void drain_stage_sign_off(struct drain_stage *stage);

#endif
