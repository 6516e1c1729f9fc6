/* All that a running exporter captures: its .rcap outputs, post-mortems and snapshots. */
#ifndef EXPORTER_SERVICE_CAPTURES_H
#define EXPORTER_SERVICE_CAPTURES_H

#include "exporter/source/rings/ring_copy.h"

struct capture_stage;
struct symbol_service;

bool capture_is_output(const char *path);

/* `settings` is borrowed. A session replaces captures that are not its own; any other exporter
 * appends to them. Logs why it failed. */
int capture_stage_new(const struct settings *settings, struct symbol_service *symbols,
		      const char *folder, bool is_session, struct capture_stage **out);
void capture_stage_free(struct capture_stage *stage);

/* For the draining thread. They never wait. */

/* NULL when the settings ask for no captures. */
const struct host_tap *capture_stage_tap(struct capture_stage *stage);
/* Hands on what is due. Returns when to call again, on CLOCK_MONOTONIC. */
uint64_t capture_stage_poll(struct capture_stage *stage);
/* Hands on all that the tap was told so far. `final` also ends the wait for successors. */
void capture_stage_cut(struct capture_stage *stage, bool final);
/* Starts anew each capture whose file is gone, which otherwise waits for the next sample. */
void capture_stage_check_files(struct capture_stage *stage);

/* Runs on another thread. `result` is 0 or -errno. */
typedef void snapshot_callback(void *context, int result);
/* Writes the rings into the empty file `fd`, which is borrowed until `done`. Takes the copies and
 * their array. Fails with -EBUSY, without calling back, when many are waiting. */
int capture_stage_snapshot(struct capture_stage *stage, struct ring_copy **copies, size_t count,
			   int fd, snapshot_callback *done, void *context);

/* For any other thread. */

void capture_stage_set_naming_deadline(struct capture_stage *stage, uint64_t deadline_ns);
/* Call before a checkpoint: what it covers is never read again, so it must be in the files. Gives
 * up on a stalled disk within a second. */
void capture_stage_sync(struct capture_stage *stage);
/* Waits for samples, names and post-mortems until a little past the deadline. Unless `wrote_suffix`
 * is NULL, it then tells the user what each capture holds. */
int capture_stage_flush(struct capture_stage *stage, uint64_t deadline_ns, const char *wrote_suffix,
			struct error *error);

#endif
