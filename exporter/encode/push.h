/* Profiles as requests to Pyroscope's push API. */
#ifndef EXPORTER_ENCODE_PUSH_H
#define EXPORTER_ENCODE_PUSH_H

#include "exporter/model/profile.h"
#include "exporter/model/request.h"

/* Below the server's base URL. */
#define PUSH_PATH "/push.v1.PusherService/Push"
#define PUSH_CONTENT_TYPE "application/proto"

/* Takes the request. */
typedef void push_callback(void *context, struct request *request);

/* One request for each service in the profile, or more where the server's limits call for it. Their
 * weights add up to the profile's. The server keeps one profile for each set of labels and time,
 * so `nonce`, which should be random, fills in the times below a millisecond. */
void push_encode(const struct profile *profile, uint64_t nonce, push_callback *callback,
		 void *context);

/* A request that the server checks like any other, and that stores nothing: it has no samples. */
struct request *push_encode_empty(void);

#endif
