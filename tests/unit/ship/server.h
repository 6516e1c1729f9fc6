/* An HTTP server on loopback that the test drives step by step, one request at a time. */
#ifndef TESTS_UNIT_SHIP_SERVER_H
#define TESTS_UNIT_SHIP_SERVER_H

#include <stddef.h>

struct server {
	int listener;
	int connection;
	unsigned connection_count;
	char url[32];
	char head[4096]; /* of the last request */
	char body[4096]; /* the start of the last request's body */
};

void server_start(struct server *server);
void server_stop(struct server *server);
/* Waits for the next whole request, and returns the start of its body. */
const char *server_receive(struct server *server);
/* Each of `headers` ends in CRLF. */
void server_answer(struct server *server, int status, const char *headers, const char *body);

#endif
