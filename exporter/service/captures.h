/* The sink for all that a running exporter captures: its .rcap outputs, post-mortems and snapshots.
 */
#ifndef EXPORTER_SERVICE_CAPTURES_H
#define EXPORTER_SERVICE_CAPTURES_H

#include "exporter/service/mailbox.h"
#include "exporter/source/rings/ring_folder.h"
#include "exporter/symbolize/symbolizer.h"
#include "shm/settings/settings.h"

struct captures;

/* `settings` is borrowed. A session replaces captures that are not its own; a sidecar appends to
 * them. Logs why it failed. */
int captures_new(const struct settings *settings, struct symbol_service *symbols,
		 const char *folder, bool is_session, struct captures **out);
void captures_free(struct captures *captures);

/* For the drain thread. They never wait. */

const struct sink *captures_sink(struct captures *captures);
/* Passes on what is due. Returns when to call again, on CLOCK_MONOTONIC. */
uint64_t captures_poll(struct captures *captures);
/* Passes all the events so far to the writing threads. With `final`, it also stops waiting to see
 * whether an ended host has only called exec. */
void captures_cut(struct captures *captures, bool final);
/* Makes each capture again whose file is gone. That would otherwise wait for the next sample. */
void captures_check_files(struct captures *captures);
/* Takes a MESSAGE_SNAPSHOT, and answers it from another thread. */
void captures_snapshot(struct captures *captures, const struct ring_folder *rings,
		       struct message *message);

/* For any other thread. */

void captures_set_naming_deadline(struct captures *captures, uint64_t deadline_ns);
/* Call it before a checkpoint: what that covers is never read again, so it must be in the files.
 * Gives up on a stalled disk within a second. */
void captures_sync(struct captures *captures);
/* Waits for samples, names and post-mortems until a little past the deadline. Unless `wrote_suffix`
 * is NULL, it then tells the user what each capture holds. */
int captures_flush(struct captures *captures, uint64_t deadline_ns, const char *wrote_suffix,
		   struct error *error);

#endif
