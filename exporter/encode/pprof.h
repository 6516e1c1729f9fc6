/* The pprof format. The output holds only the strings, functions and so on that its samples use. */
#ifndef EXPORTER_ENCODE_PPROF_H
#define EXPORTER_ENCODE_PPROF_H

#include "exporter/encode/buffer.h"
#include "exporter/model/profile.h"

struct pprof_part {
	unsigned types;          /* all of one kind */
	const uint32_t *samples; /* ids in the profile; no two with one stack and label set */
	size_t sample_count;
	const struct profile_label *omitted_labels; /* left off every sample, by key */
	size_t omitted_label_count;
	uint64_t time_ns;
	bool with_counts;                 /* a count ahead of each type's weight */
	const struct measure *opens_with; /* the default sample type */
};

/* Both append to `out`, uncompressed. The first writes all types of the kind of `measure`. */
void pprof_encode(const struct profile *profile, const struct measure *measure, struct buffer *out);
void pprof_encode_part(const struct profile *profile, const struct pprof_part *part,
		       struct buffer *out);

#endif
