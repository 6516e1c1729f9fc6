/* What OpenTelemetry's semantic conventions say about our labels and frames. */
#ifndef EXPORTER_OUTPUT_FORMATS_OTLP_CONVENTIONS_H
#define EXPORTER_OUTPUT_FORMATS_OTLP_CONVENTIONS_H

#include <stdbool.h>
#include <stdint.h>

/* The attribute for one of our own labels, such as process.pid for pid. NULL for any other. */
const char *otlp_conventional_name(const char *label);
/* Whether the attribute belongs to the resource, or to the sample, wherever it was set. Most tags
 * are neither. */
bool otlp_describes_resource(const char *name);
bool otlp_describes_sample(const char *name);
/* True when the attribute is an integer, and `text` is one. */
bool otlp_read_number(const char *name, const char *text, int64_t *number);
/* The value of profile.frame.type, by the function's source file. NULL when that does not tell. */
const char *otlp_frame_type(bool is_in_module, const char *file);

#endif
