/* Makes the JSON of docs/memory-telemetry.md from a host's memory figures, less the unknown ones.
 */
#ifndef EXPORTER_SERVICE_CONTROL_MEMORY_REPORT_H
#define EXPORTER_SERVICE_CONTROL_MEMORY_REPORT_H

#include "shm/memory/reading.h"
#include "shm/ring/layout.h"

#include <jansson.h>

json_t *memory_report(const struct segment_identity *identity,
		      const struct memory_reading *reading);

#endif
