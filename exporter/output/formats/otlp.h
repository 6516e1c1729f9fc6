/* Encodes OpenTelemetry's profiles (OTLP) as the body of an HTTP request. */
#ifndef EXPORTER_OUTPUT_FORMATS_OTLP_H
#define EXPORTER_OUTPUT_FORMATS_OTLP_H

#include "exporter/base/buffer.h"
#include "exporter/output/formats/part.h"

/* Appends a request to `out`, uncompressed. Each of `parts` becomes a resource, whose attributes
 * are the part's omitted labels. The parts are all of one type, and the request holds only their
 * default measure. Unless `is_standard`, the sample types are named so that Pyroscope stores them
 * under the same profile types as a push. */
void otlp_encode(const struct profile *profile, const struct profile_part *parts, size_t part_count,
		 bool is_standard, struct buffer *out);

/* Pyroscope converts OTLP to pprof, and charges the result to its rate limit. That result is at
 * most this many bytes larger than our own pprof of `part`. */
size_t otlp_growth_bytes(const struct profile *profile, const struct profile_part *part);

#endif
