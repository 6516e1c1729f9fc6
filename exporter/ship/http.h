/* Sends one POST at a time to the configured server, over a persistent connection. It never
 * retries. */
#ifndef EXPORTER_SHIP_HTTP_H
#define EXPORTER_SHIP_HTTP_H

#include "shm/settings/settings.h"

#define HTTP_CAUSE_BYTES 448

struct http_result {
	bool accepted;
	bool was_sent;           /* the server may have seen it */
	bool is_standard_otlp;   /* the server follows OTLP's specification, unlike Pyroscope */
	long status;             /* 0 when no response came */
	uint64_t retry_after_ns; /* 0 unless the server asked for a pause */
	/* Why it was not accepted. If it was, a warning or "". One printable line with no secret.
	 */
	char cause[HTTP_CAUSE_BYTES];
};

/* For one thread at a time, which must block SIGPIPE. */
struct http_client;

/* Bodies go to `path` below the server's URL, marked as gzipped. `settings` is borrowed. */
int http_client_new(const struct settings *settings, const char *path, const char *content_type,
		    struct http_client **out);
void http_client_free(struct http_client *client);

/* `body` is borrowed until the attempt ends or is cancelled. */
void http_client_start(struct http_client *client, const void *body, size_t size);
/* Advances the attempt, waiting at most `timeout_ms`, or until `wake_fd` (-1: none) is readable.
 * True when it has ended, with `result` filled in. */
bool http_client_advance(struct http_client *client, int wake_fd, int timeout_ms,
			 struct http_result *result);
/* Never waits, not even for a DNS look-up. Does nothing between attempts. */
void http_client_cancel(struct http_client *client);

#endif
