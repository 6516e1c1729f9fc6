/* Joins or creates this process's session, and talks to its exporter. Ordinary threads, one at a
 * time. */
#ifndef COLLECTOR_CONTROL_SIBLING_H
#define COLLECTOR_CONTROL_SIBLING_H

#include "shm/settings/settings.h"

/* Makes a session, starts its exporter, and starts profiling. A failure leaves nothing behind. */
int sibling_start(const struct settings *settings, bool from_exec);
/* Starts profiling into a session that someone else owns. */
int sibling_join(const struct settings *settings, const char *session);
/* Starts profiling into settings->sidecar, whether or not an exporter serves it yet. */
int sibling_use_sidecar(const struct settings *settings, bool from_exec);
/* Ends profiling in this process, and ships what is left. */
int sibling_stop(void);
int sibling_flush(void);

/* NULL when this process has no session. */
const char *sibling_folder(void);
bool sibling_is_owned(void);

#endif
