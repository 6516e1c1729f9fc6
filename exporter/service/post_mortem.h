/* A folder with a bounded number of captures of hosts that were killed, or exited with a failure.
 */
#ifndef EXPORTER_SERVICE_POST_MORTEM_H
#define EXPORTER_SERVICE_POST_MORTEM_H

#include "exporter/sink/capture_writer.h"
#include "exporter/source/rings/ring_copy.h"
#include "shm/settings/settings.h"

/* `writer` has no file yet, and is finished afterwards. Logs what it did. */
int post_mortem_write(const struct settings *settings, struct capture_writer *writer,
		      struct ring_copy *copy);

#endif
