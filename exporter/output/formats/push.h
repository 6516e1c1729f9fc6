/* Splits a profile into HTTP requests for Pyroscope's push API or an OTLP receiver. */
#ifndef EXPORTER_OUTPUT_FORMATS_PUSH_H
#define EXPORTER_OUTPUT_FORMATS_PUSH_H

#include "exporter/model/profile.h"
#include "exporter/model/request.h"
#include "shm/settings/settings.h"

/* The path to append to the server's base URL. */
const char *push_path(const struct settings *settings);
const char *push_content_type(enum push_protocol protocol);

/* Takes ownership of the request. */
typedef void push_callback(void *context, struct request *request);

/* Makes one request for each type and service in the profile, or more where the server's limits
 * call for it. In OpenTelemetry's dialect, services share requests. The requests' weights add up to
 * the profile's CPU time. The server keeps only one profile for each set of labels and timestamp,
 * so `nonce`, which should be random, fills in the timestamps' digits below a millisecond. */
void push_encode(const struct profile *profile, const struct settings *settings, uint64_t nonce,
		 push_callback *callback, void *context);

/* A request that the server checks like any other, and that stores nothing: it has no samples. */
struct request *push_encode_empty(const struct settings *settings);

#endif
