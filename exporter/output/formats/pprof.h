/* Encodes pprof. The output holds only the strings, functions and so on that its samples use. */
#ifndef EXPORTER_OUTPUT_FORMATS_PPROF_H
#define EXPORTER_OUTPUT_FORMATS_PPROF_H

#include "exporter/base/buffer.h"
#include "exporter/output/formats/part.h"

/* Appends to `out`, uncompressed, all types of the same kind as `measure`. */
void pprof_encode(const struct profile *profile, const struct measure *measure, struct buffer *out);
/* Returns the encoded size. It appends the bytes to `out`, uncompressed, unless that is NULL. */
size_t pprof_encode_part(const struct profile *profile, const struct profile_part *part,
			 struct buffer *out);
/* As pprof_encode, for a scraper that subtracts one profile from the next and identifies a sample
 * by its addresses alone. Each module is moved to a base of its own, and each frame outside a
 * module gets an address. Both are hashes of names, so they are the same in every profile. */
void pprof_encode_for_deltas(const struct profile *profile, const struct measure *measure,
			     struct buffer *out);

#endif
