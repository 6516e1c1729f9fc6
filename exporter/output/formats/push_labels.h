/* Turns users' tags into labels that the server accepts, and that it does not treat as reserved. */
#ifndef EXPORTER_OUTPUT_FORMATS_PUSH_LABELS_H
#define EXPORTER_OUTPUT_FORMATS_PUSH_LABELS_H

#include "exporter/model/profile.h"
#include "shm/settings/settings.h"

/* Adds the source's label set to `target` in a form that the server accepts, with a service name.
 * The result depends on that set alone, so a series keeps its labels from window to window. */
uint32_t push_labels_copy(struct profile *target, const struct profile *source, uint32_t label_set,
			  const struct settings *settings);

/* True for span and trace ids. The server keeps them with each sample, and makes no series of them.
 */
bool push_label_is_per_sample(const char *name);

#endif
