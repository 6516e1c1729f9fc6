/* Maps our labels and frames to OpenTelemetry's semantic conventions. */
#ifndef EXPORTER_OUTPUT_FORMATS_OTLP_CONVENTIONS_H
#define EXPORTER_OUTPUT_FORMATS_OTLP_CONVENTIONS_H

#include "shm/settings/settings.h"

/* Whether requests follow those conventions. The other dialect of OTLP is what Pyroscope expects.
 */
static inline bool otlp_is_standard(const struct settings *settings)
{
	return settings->protocol == PROTOCOL_OTLP &&
	       settings->otlp_dialect == OTLP_DIALECT_OPENTELEMETRY;
}

/* The attribute for one of our own labels, such as process.pid for pid. NULL for any other. */
const char *otlp_conventional_name(const char *label);
/* Whether the attribute belongs to the resource, or to the sample, wherever it was set. Most tags
 * are neither. */
bool otlp_describes_resource(const char *name);
bool otlp_describes_sample(const char *name);
/* Parses `text` and returns true if the conventions make this attribute an integer, and it is one.
 */
bool otlp_read_number(const char *name, const char *text, int64_t *number);
/* The value of profile.frame.type, guessed from the function's source file. NULL if unknown. */
const char *otlp_frame_type(bool is_in_module, const char *file);

#endif
