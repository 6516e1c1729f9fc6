/* What one capture or ring holds, as `ringprof inspect --json` prints it. */
#ifndef EXPORTER_REPLAY_CONTENTS_H
#define EXPORTER_REPLAY_CONTENTS_H

#include "shm/settings/settings.h"

#include <jansson.h>

/* `out` is for json_decref. */
int contents_read(const struct settings *settings, char *path, json_t **out, struct error *error);

#endif
