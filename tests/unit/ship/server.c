#include "tests/unit/ship/server.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LENGTH_HEADER "Content-Length:"

void server_start(struct server *server)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	struct timeval timeout = {.tv_sec = 60}; /* connections inherit it */
	socklen_t size = sizeof address;

	*server = (struct server){.listener = socket(AF_INET, SOCK_STREAM, 0), .connection = -1};
	setsockopt(server->listener, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	cr_assert(bind(server->listener, (struct sockaddr *)&address, size) == 0 &&
		  listen(server->listener, 16) == 0 &&
		  getsockname(server->listener, (struct sockaddr *)&address, &size) == 0);
	snprintf(server->url, sizeof server->url, "http://127.0.0.1:%d", ntohs(address.sin_port));
}

void server_stop(struct server *server)
{
	close(server->connection);
	close(server->listener);
}

static bool read_request(struct server *server)
{
	static char discarded[65536];
	size_t size = 0;

	memset(server->head, 0, sizeof server->head);
	memset(server->body, 0, sizeof server->body);
	while (!strstr(server->head, "\r\n\r\n"))
		if (size + 1 == sizeof server->head ||
		    recv(server->connection, server->head + size++, 1, 0) != 1)
			return false;

	const char *length = strstr(server->head, LENGTH_HEADER);
	size_t left = length ? strtoul(length + strlen(LENGTH_HEADER), NULL, 10) : 0;
	for (char *to = server->body; left > 0; to = discarded, left -= size) {
		size = MIN(left, to == discarded ? sizeof discarded : sizeof server->body - 1);
		if (recv(server->connection, to, size, MSG_WAITALL) != (ssize_t)size)
			return false;
	}
	return true;
}

const char *server_receive(struct server *server)
{
	while (server->connection < 0 || !read_request(server)) {
		if (server->connection >= 0)
			close(server->connection);
		server->connection = accept(server->listener, NULL, NULL);
		cr_assert_geq(server->connection, 0, "no request came");
		server->connection_count++;
	}
	return server->body;
}

void server_answer(struct server *server, int status, const char *headers, const char *body)
{
	char *answer;
	int size = asprintf(&answer, "HTTP/1.1 %d Test\r\n%s" LENGTH_HEADER " %zu\r\n\r\n%s",
			    status, headers, strlen(body), body);

	cr_assert_gt(size, 0);
	send(server->connection, answer, (size_t)size, MSG_NOSIGNAL);
	free(answer);
}
