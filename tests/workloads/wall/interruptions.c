/* Makes short timed calls that fail with EINTR despite SA_RESTART, with work between them so that
 * timers expire all around. Counts those that end early. */
#include "tests/workloads/hosts/scenario.h"

#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

#define SHORT_NS 30000
#define THREADS_PER_CALL 6

static const struct timespec short_time = {0, SHORT_NS};
static int epoll_fd;
static int sockets[2];
static sem_t never_posted;
static uint64_t calls_wanted;
static _Atomic uint64_t calls_made;
static _Atomic uint64_t calls_cut;

static bool by_nanosleep(void)
{
	return nanosleep(&short_time, NULL) == 0;
}

static bool by_poll(void)
{
	return poll(NULL, 0, 1) == 0;
}

static bool by_ppoll(void)
{
	sigset_t none;

	sigemptyset(&none);
	return ppoll(NULL, 0, &short_time, &none) == 0;
}

static bool by_epoll_wait(void)
{
	return epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, 1) == 0;
}

static bool by_select(void)
{
	return select(0, NULL, NULL, NULL, &(struct timeval){0, SHORT_NS / 1000}) == 0;
}

static bool by_sem_timedwait(void)
{
	uint64_t deadline_ns = clock_ns(CLOCK_REALTIME) + SHORT_NS;
	struct timespec deadline = {(time_t)(deadline_ns / NS_PER_SECOND),
				    (long)(deadline_ns % NS_PER_SECOND)};

	return sem_timedwait(&never_posted, &deadline) < 0 && errno == ETIMEDOUT;
}

static bool by_recv(void)
{
	return recv(sockets[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN;
}

static const struct call {
	bool (*times_out)(void);
	uint64_t least_ns;
} calls[] = {
	{by_nanosleep, SHORT_NS},
	{by_poll, NS_PER_MS},
	{by_ppoll, SHORT_NS},
	{by_epoll_wait, NS_PER_MS},
	{by_select, SHORT_NS},
	{by_sem_timedwait, SHORT_NS / 2},
	{by_recv, 0}, /* no minimum: the kernel counts this timeout in ticks */
};

static void *repeat(void *argument)
{
	const struct call *call = argument;

	for (unsigned turn = 0; calls_made < calls_wanted; turn++) {
		spin_rounds(turn * 7919 % 20000);
		uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
		bool timed_out = call->times_out();

		calls_cut += !timed_out || clock_ns(CLOCK_MONOTONIC) - start_ns < call->least_ns;
		calls_made++;
	}
	return NULL;
}

static void ignore(int number)
{
	(void)number;
}

/* interruptions CALLS [signalled]: `signalled` signals the threads as other profilers do. */
int main(int argc, char **argv)
{
	pthread_t threads[COUNT_OF(calls) * THREADS_PER_CALL];

	CHECK(argc > 1);
	calls_wanted = strtoull(argv[1], NULL, 10);
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	CHECK(sem_init(&never_posted, 0, 0) == 0);
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
	CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000},
			 sizeof(struct timeval)) == 0);
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART},
			NULL) == 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(repeat, (void *)&calls[i % COUNT_OF(calls)]);
	while (argc > 2 && calls_made < calls_wanted && usleep(10000) == 0)
		for (size_t i = 0; i < COUNT_OF(threads); i++)
			pthread_kill(threads[i], SIGUSR1);
	/* Block signals here, or one sent to the whole process would go to this thread, which
	 * counts nothing. */
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);
	report("calls", calls_made);
	report("cut", calls_cut);
	return 0;
}
