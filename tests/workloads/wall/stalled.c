/*
 * Threads that are stalled in poll, close, truncate and a page fault, beside a pool that waits for
 * work in poll. It writes a file in the current folder.
 */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define THREADS 12
#define WAIT_US 500000
#define LINGER_SECONDS 60
#define BUFFER_BYTES 4096
#define LEASED_FILE "leased"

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

static void *empty_file(void *unused)
{
	if (truncate(LEASED_FILE, 0) < 0)
		abort();
	return unused;
}

static void *touch(void *page)
{
	*(volatile char *)page = 1;
	return NULL;
}

/* Changing the file then blocks until the lease is given up. */
static void lease_file(void)
{
	int file = open(LEASED_FILE, O_RDONLY | O_CREAT, S_IRUSR | S_IWUSR);

	if (signal(SIGIO, SIG_IGN) == SIG_ERR || file < 0 || fcntl(file, F_SETLEASE, F_RDLCK) < 0)
		abort();
}

/* Nobody answers its faults. Where userfaultfd is forbidden, it is an ordinary page. */
static void *missing_page(void)
{
	size_t size = (size_t)getpagesize();
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_api api = {.api = UFFD_API};
	struct uffdio_register range = {.range = {(unsigned long)page, size},
					.mode = UFFDIO_REGISTER_MODE_MISSING};
	int faults = (int)syscall(SYS_userfaultfd, 0);

	if (faults >= 0 && ioctl(faults, UFFDIO_API, &api) == 0)
		ioctl(faults, UFFDIO_REGISTER, &range);
	return page;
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

	if (server < 0 || client < 0 ||
	    setsockopt(server, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes) < 0 ||
	    bind(server, (struct sockaddr *)&address, size) < 0 || listen(server, 1) < 0 ||
	    getsockname(server, (struct sockaddr *)&address, &size) < 0 ||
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
	void *page = missing_page();
	pthread_t thread;

	lease_file();
	for (int i = 0; i < THREADS; i++) {
		sockets[i] = full_socket();
		pthread_create(&thread, NULL, hang_up, &sockets[i]);
		pthread_create(&thread, NULL, empty_file, NULL);
		pthread_create(&thread, NULL, touch, page);
		pthread_create(&thread, NULL, handle, NULL);
		pthread_create(&thread, NULL, await_work, NULL);
	}
	usleep(WAIT_US);
	return 0;
}
