/* OpenTelemetry's profiles over HTTP, made from pprof, whose tables it mostly shares. */
#ifndef EXPORTER_OUTPUT_FORMATS_OTLP_H
#define EXPORTER_OUTPUT_FORMATS_OTLP_H

#include "exporter/base/buffer.h"
#include "exporter/output/formats/pprof.h"

/* Appends a request to `out`, uncompressed, with a resource for each of `parts`: its omitted labels
 * become the attributes. `pprof` is what pprof_encode_part made of all their samples, in order. The
 * parts are of one type, and the request holds only the value that they open with. Unless
 * `is_standard`, it is in the form that gets Pyroscope to file it under its usual type. */
void otlp_encode(const struct profile *profile, const struct pprof_part *parts, size_t part_count,
		 const struct buffer *pprof, bool is_standard, struct buffer *out);

/* Pyroscope converts OTLP to pprof, and charges the result to its rate limit. At most this many
 * bytes are added to the pprof of `part` on the way there and back. */
size_t otlp_growth_bytes(const struct profile *profile, const struct pprof_part *part);

#endif
