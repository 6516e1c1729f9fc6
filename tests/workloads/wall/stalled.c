/* Threads that are stalled in poll and in close, beside a pool that waits for work in poll. */
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define THREADS 12
#define WAIT_US 500000
#define LINGER_SECONDS 60
#define BUFFER_BYTES 4096

static void query_database(void)
{
	poll(NULL, 0, -1);
}

static void *handle(void *unused)
{
	query_database();
	return unused;
}

static void *await_work(void *unused)
{
	poll(NULL, 0, -1);
	return unused;
}

static void *hang_up(void *socket)
{
	close(*(int *)socket);
	return NULL;
}

/* Closing it blocks, since it lingers with data that its peer never reads. */
static int full_socket(void)
{
	static const char data[BUFFER_BYTES];
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	struct linger linger = {1, LINGER_SECONDS};
	socklen_t size = sizeof address;
	int buffer_bytes = BUFFER_BYTES;
	int server = socket(AF_INET, SOCK_STREAM, 0);
	int client = socket(AF_INET, SOCK_STREAM, 0);

	if (server < 0 || client < 0 || bind(server, (struct sockaddr *)&address, size) < 0 ||
	    listen(server, 1) < 0 || getsockname(server, (struct sockaddr *)&address, &size) < 0 ||
	    setsockopt(client, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes) < 0 ||
	    setsockopt(client, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) < 0 ||
	    connect(client, (struct sockaddr *)&address, size) < 0)
		abort();
	while (send(client, data, sizeof data, MSG_DONTWAIT) > 0)
		;
	return client;
}

int main(void)
{
	static int sockets[THREADS];
	pthread_t thread;

	for (int i = 0; i < THREADS; i++) {
		sockets[i] = full_socket();
		pthread_create(&thread, NULL, hang_up, &sockets[i]);
		pthread_create(&thread, NULL, handle, NULL);
		pthread_create(&thread, NULL, await_work, NULL);
	}
	usleep(WAIT_US);
	return 0;
}
