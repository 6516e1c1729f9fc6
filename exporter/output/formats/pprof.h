/* The pprof format. The output holds only the strings, functions and so on that its samples use. */
#ifndef EXPORTER_OUTPUT_FORMATS_PPROF_H
#define EXPORTER_OUTPUT_FORMATS_PPROF_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

struct pprof_part {
	unsigned types;          /* all of one kind */
	const uint32_t *samples; /* ids in the profile; no two with one stack and label set */
	size_t sample_count;
	const struct profile_label *omitted_labels; /* left off every sample, by key */
	size_t omitted_label_count;
	uint64_t time_ns;
	bool with_unique_addresses;       /* see pprof_encode_for_deltas */
	bool with_counts;                 /* a count ahead of each type's weight */
	const struct measure *opens_with; /* the default sample type */
};

/* Both append to `out`, uncompressed. The first writes all types of the kind of `measure`. */
void pprof_encode(const struct profile *profile, const struct measure *measure, struct buffer *out);
void pprof_encode_part(const struct profile *profile, const struct pprof_part *part,
		       struct buffer *out);
/* As pprof_encode, for a scraper that subtracts one profile from the next and knows a sample by its
 * addresses alone. Each module is moved to a base of its own, and each frame outside a module gets
 * an address. Both are hashes of names, so they are the same in every profile. */
void pprof_encode_for_deltas(const struct profile *profile, const struct measure *measure,
			     struct buffer *out);

#endif
