/* OpenTelemetry's profiles over HTTP, made from pprof, whose tables it mostly shares. */
#ifndef EXPORTER_ENCODE_OTLP_H
#define EXPORTER_ENCODE_OTLP_H

#include "exporter/encode/buffer.h"
#include "exporter/encode/pprof.h"

/* Appends a request to `out`, uncompressed. `pprof` is what pprof_encode_part made of `part`, whose
 * omitted labels become the resource's attributes. It holds only the value that `part` opens with.
 */
void otlp_encode(const struct profile *profile, const struct pprof_part *part,
		 const struct buffer *pprof, struct buffer *out);

#endif
