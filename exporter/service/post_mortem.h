/* A folder with a bounded number of captures of hosts that ended abnormally. */
#ifndef EXPORTER_SERVICE_POST_MORTEM_H
#define EXPORTER_SERVICE_POST_MORTEM_H

#include "exporter/source/rings/ring_copy.h"

/* Whether it was killed or exited with a failure, and has any samples to show. */
bool post_mortem_is_due(const struct host *host, enum host_ending ending);
/* Logs what it did. */
int post_mortem_write(const struct settings *settings, const struct rules *rules,
		      struct symbolizer *symbolizer, struct ring_copy *copy);

#endif
