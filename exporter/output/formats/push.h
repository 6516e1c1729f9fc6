/* Profiles as requests to Pyroscope's push API, or in OTLP. */
#ifndef EXPORTER_OUTPUT_FORMATS_PUSH_H
#define EXPORTER_OUTPUT_FORMATS_PUSH_H

#include "exporter/model/profile.h"
#include "exporter/model/request.h"
#include "shm/settings/settings.h"

/* OTLP by OpenTelemetry's conventions, where they differ from what Pyroscope wants. */
static inline bool push_is_standard_otlp(const struct settings *settings)
{
	return settings->protocol == PROTOCOL_OTLP &&
	       settings->otlp_dialect == OTLP_DIALECT_OPENTELEMETRY;
}

/* Below the server's base URL. */
const char *push_path(const struct settings *settings);
const char *push_content_type(enum push_protocol protocol);

/* Takes the request. */
typedef void push_callback(void *context, struct request *request);

/* One request for each type and service in the profile, or more where the server's limits call for
 * it. In OpenTelemetry's dialect, services share requests. Their weights add up to its CPU time.
 * The server keeps one profile for each set of labels and time, so `nonce`, which should be random,
 * fills in the times below a millisecond. */
void push_encode(const struct profile *profile, const struct settings *settings, uint64_t nonce,
		 push_callback *callback, void *context);

/* A request that the server checks like any other, and that stores nothing: it has no samples. */
struct request *push_encode_empty(const struct settings *settings);

#endif
