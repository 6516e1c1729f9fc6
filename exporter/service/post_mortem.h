/* A folder with a bounded number of captures of hosts that ended abnormally. */
#ifndef EXPORTER_SERVICE_POST_MORTEM_H
#define EXPORTER_SERVICE_POST_MORTEM_H

#include "exporter/sink/capture_writer.h"
#include "exporter/source/rings/ring_copy.h"
#include "shm/settings/settings.h"

/* Whether it was killed or exited with a failure, and has any samples to show. */
bool post_mortem_is_due(const struct ring_source *source, enum host_ending ending);
/* `writer` has no file yet, and is finished afterwards. Logs what it did. */
int post_mortem_write(const struct settings *settings, struct capture_writer *writer,
		      struct ring_copy *copy);

#endif
