/* One encoded HTTP request body, which every attempt sends unchanged. */
#ifndef EXPORTER_MODEL_REQUEST_H
#define EXPORTER_MODEL_REQUEST_H

#include "exporter/model/measure.h"

#include <stddef.h>
#include <stdint.h>

/* One allocation, for free(). */
struct request {
	uint64_t time_ns; /* the profile's timestamp */
	uint64_t weight;  /* its CPU time in ns, for counting what is delivered and dropped */
	enum profile_type type;
	size_t body_bytes;
	uint8_t body[]; /* gzipped */
};

#endif
