/* One side of a comparison: stacks, with a value for each of any sample types. */
#ifndef EXPORTER_MODEL_DIFF_INPUT_H
#define EXPORTER_MODEL_DIFF_INPUT_H

#include "exporter/model/profile.h"

#define UNIT_TIME "nanoseconds"
#define UNIT_SIZE "bytes"
#define UNIT_COUNT "count"

/* Texts belong to the profile, or are static. */
struct sample_type {
	const char *name;
	const char *alias; /* our name for the same thing, or else `name` */
	const char *title;
	const char *unit; /* one of UNIT_*, into which values are converted, or the file's own */
	double *values;   /* by sample; negative in a profile that is a difference itself */
	size_t value_capacity;
	double total;
	double magnitude; /* the total of the values without their signs */
};

struct diff_input {
	struct profile *profile; /* owned; its own values are not used */
	struct sample_type *types;
	size_t type_count;
	const struct sample_type *named_default; /* NULL unless the file names one */
	const struct sample_type *main_type;     /* what another viewer would open with */
};

/* For one of our recordings. Takes the profile. */
void diff_input_init(struct diff_input *input, struct profile *profile);
void diff_input_fini(struct diff_input *input);
/* Multiplies every value. */
void diff_input_scale(struct diff_input *input, double factor);

/* Call it for every sample, with 0 too, so that `values` covers them all. */
void sample_type_add(struct sample_type *type, uint32_t sample, double value);

#endif
